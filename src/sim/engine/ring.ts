type NumberArray = Float64ArrayConstructor | Int32ArrayConstructor;

/** A queue of rows of numbers in one typed array. Rows keep their serial numbers as it turns. */
export class Ring {
  /** The serials of the oldest row, and of the next to come. */
  first = 0;
  end = 0;
  private readonly width: number;
  private readonly Numbers: NumberArray;
  private numbers: Float64Array | Int32Array;
  private mask = 7;

  constructor(width: number, Numbers: NumberArray = Float64Array) {
    this.Numbers = Numbers;
    this.width = width;
    this.numbers = new Numbers(8 * width);
  }

  get(serial: number, field: number): number {
    return this.numbers[(serial & this.mask) * this.width + field]!;
  }

  set(serial: number, field: number, value: number): void {
    this.numbers[(serial & this.mask) * this.width + field] = value;
  }

  /** Returns the new row's serial. */
  push(): number {
    if (this.end - this.first > this.mask) {
      // Each row is then in both halves, one of which is its place under the new mask.
      const larger = new this.Numbers(2 * this.numbers.length);
      larger.set(this.numbers);
      larger.set(this.numbers, this.numbers.length);
      this.numbers = larger;
      this.mask = 2 * this.mask + 1;
    }
    return this.end++;
  }
}
