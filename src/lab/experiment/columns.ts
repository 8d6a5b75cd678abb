/** The columns that follow the factors in the CSV files. */

export const runColumns = ["seed", "status", "metric", "value"];
export const summaryColumns = [
  ...["metric", "n", "mean", "sd", "low", "high"],
  ...["diff_n", "diff_mean", "diff_sd", "diff_low", "diff_high"],
  ...["ratio_n", "ratio_mean", "ratio_low", "ratio_high"],
];

/** No factor may have one of these names. */
export const ownColumns: readonly string[] = [...runColumns, ...summaryColumns];
