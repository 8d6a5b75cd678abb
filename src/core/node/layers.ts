/**
 * Counts each layer once, however many sandboxes use it. Layers go by a hash of their id. About one
 * in a million shares its hash with another on its node, and goes uncounted until it is measured.
 */
import type { ImageLayer } from "../model.ts";
import { addRow, removeRow, rowOf } from "../support/int-table.ts";
import { hashText } from "../support/random.ts";
import type { NodeState } from "./state.ts";

const [usersField, diskField, memoryField] = [1, 2, 3];
const maxFieldMiB = 2 ** 31 - 1;

function keyOf({ id }: ImageLayer): number {
  return hashText(id) || 1;
}

export function isInUse({ layers }: NodeState, layer: ImageLayer): boolean {
  return layers.rows[rowOf(layers, keyOf(layer))] !== 0;
}

export function countLayer(state: NodeState, layer: ImageLayer, sign: 1 | -1): void {
  const { layers } = state;
  const key = keyOf(layer);
  let row = rowOf(layers, key);
  if (layers.rows[row] === 0) {
    row = addRow(layers, key);
    layers.rows[row + diskField] = Math.min(layer.diskMiB, maxFieldMiB);
    layers.rows[row + memoryField] = Math.min(layer.memoryMiB, maxFieldMiB);
  }
  const { rows } = layers;
  if ((rows[row + usersField]! += sign) !== (sign > 0 ? 1 : 0)) return;
  state.diskMiB += sign * rows[row + diskField]!;
  state.fixedMiB += sign * rows[row + memoryField]!;
  if (sign < 0) removeRow(layers, row);
}
