/** The sfc32 generator, as plain data so that a checkpoint holds it. */
export interface Random {
  a: number;
  b: number;
  c: number;
  counter: number;
}

/** Scatters two 32-bit numbers into one. */
export function mix(hash: number, value: number): number {
  let mixed = Math.imul(hash ^ Math.imul(value, 0x9e3779b1), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 16)) + 0x632be5ab) | 0;
}

export function hashText(text: string): number {
  let hash = text.length;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash;
}

/** Different streams of one seed are independent. */
export function makeRandom(seed: number, stream: number): Random {
  return reseed({ a: 0, b: 0, c: 0, counter: 0 }, seed, stream);
}

export function reseed(random: Random, seed: number, stream: number): Random {
  random.a = mix(mix(1, seed), stream);
  random.b = mix(mix(2, stream), seed);
  random.c = mix(random.a, random.b);
  random.counter = 1;
  return random;
}

/** From zero up to, but never, one. */
export function uniform(random: Random): number {
  const result = (((random.a + random.b) | 0) + random.counter) | 0;
  random.counter = (random.counter + 1) | 0;
  random.a = random.b ^ (random.b >>> 9);
  random.b = (random.c + (random.c << 3)) | 0;
  random.c = (((random.c << 21) | (random.c >>> 11)) + result) | 0;
  return (result >>> 0) / 2 ** 32;
}

export function integerBelow(random: Random, bound: number): number {
  return (uniform(random) * bound) | 0;
}
