/**
 * A 4-ary heap of (time, payload) pairs in one typed array. Siblings share a cache line, and the
 * garbage collector has nothing to trace. An entry cannot be removed: its owner ignores it.
 */
export class TimerHeap {
  size = 0;
  private pairs = new Float64Array(32);

  /** `Infinity` when empty. */
  earliest(): number {
    return this.size > 0 ? this.pairs[0]! : Infinity;
  }

  push(time: number, payload: number): void {
    if (2 * this.size === this.pairs.length) {
      const larger = new Float64Array(2 * this.pairs.length);
      larger.set(this.pairs);
      this.pairs = larger;
    }
    const { pairs } = this;
    let hole = this.size++;
    while (hole > 0) {
      const parent = (hole - 1) >> 2;
      if (pairs[2 * parent]! <= time) break;
      pairs[2 * hole] = pairs[2 * parent]!;
      pairs[2 * hole + 1] = pairs[2 * parent + 1]!;
      hole = parent;
    }
    pairs[2 * hole] = time;
    pairs[2 * hole + 1] = payload;
  }

  /** Returns the earliest payload. The heap must not be empty. */
  pop(): number {
    const { pairs } = this;
    const payload = pairs[1]!;
    const size = --this.size;
    const lastTime = pairs[2 * size]!;
    let hole = 0;
    for (let first = 1; first < size; first = 4 * hole + 1) {
      let least = first;
      for (let child = first + 1, end = Math.min(first + 4, size); child < end; child++) {
        if (pairs[2 * child]! < pairs[2 * least]!) least = child;
      }
      if (pairs[2 * least]! >= lastTime) break;
      pairs[2 * hole] = pairs[2 * least]!;
      pairs[2 * hole + 1] = pairs[2 * least + 1]!;
      hole = least;
    }
    pairs[2 * hole] = lastTime;
    pairs[2 * hole + 1] = pairs[2 * size + 1]!;
    return payload;
  }
}
