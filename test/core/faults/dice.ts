import { makeRandom, uniform } from "../../../src/core/support/random.ts";

export class Dice {
  constructor(seed, stream) {
    this.random = makeRandom(seed, stream);
  }

  chance(probability) {
    return uniform(this.random) < probability;
  }

  between(low, high) {
    return low + uniform(this.random) * (high - low);
  }

  oneOf(...choices) {
    return choices[Math.floor(this.between(0, choices.length))];
  }
}
