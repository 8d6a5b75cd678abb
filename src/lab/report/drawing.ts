/** What an SVG chart shows, as plain data. */

export interface Span {
  readonly mean: number;
  readonly low: number;
  readonly high: number;
}

export interface Dot {
  readonly panel: string;
  readonly series: string;
  /** Names its row, or itself on a frontier. */
  readonly label: string;
  readonly x: Span | undefined;
  readonly y: Span | undefined;
  readonly published: readonly number[];
}

export interface Drawing {
  readonly kind: "lines" | "rows" | "frontier";
  readonly title: string;
  readonly caption: string;
  readonly xLabel: string;
  /** Follows the number of each tick. */
  readonly xUnit: string;
  /** `y` is the metric, though rows lay it out across. */
  readonly yLabel: string;
  readonly logX: boolean;
  readonly logY: boolean;
  readonly ownScales: boolean;
  /** The value that means no change. */
  readonly neutral: number | undefined;
  readonly dots: readonly Dot[];
}
