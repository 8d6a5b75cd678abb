import { drawingOf } from "./chart-data.ts";
import type { Chart } from "./charts.ts";
import type { Experiment } from "./file.ts";
import type { Results } from "./results.ts";

export interface DrawnChart extends Pick<Chart, "name" | "metric"> {
  readonly isDeclared: boolean;
  readonly description: string;
  readonly svg: string;
}

export async function drawCharts(
  { charts, declaresCharts: isDeclared }: Experiment,
  results: Results,
): Promise<DrawnChart[]> {
  // Late, as a dry run and a shard have no use for the libraries.
  const { drawChart } = await import("../report/svg-chart.ts");
  return charts.flatMap((chart) => {
    const drawing = drawingOf(chart, results);
    // A ratio that no cell has would show the baselines alone.
    const isEmpty =
      chart.as === "ratio" && !results.summary.some((it) => it.metric === chart.metric && it.ratio);
    if (isEmpty && !isDeclared) return [];
    const description = `${drawing.title}: ${drawing.yLabel}`;
    return [
      { name: chart.name, metric: chart.metric, isDeclared, description, svg: drawChart(drawing) },
    ];
  });
}
