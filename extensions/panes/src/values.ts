import type { Bytes, Values } from "./scene";

type Reader = [size: number, read: (view: DataView, offset: number) => string];

const READERS: Record<string, Reader> = {
  int8: [1, (view, at) => String(view.getInt8(at))],
  int16: [2, (view, at) => String(view.getInt16(at, true))],
  int32: [4, (view, at) => String(view.getInt32(at, true))],
  int64: [8, (view, at) => String(view.getBigInt64(at, true))],
  float32: [4, (view, at) => float(view.getFloat32(at, true))],
  float64: [8, (view, at) => float(view.getFloat64(at, true))],
};

/** Four digits, or as many more as show that the value is not whole. */
function float(value: number): string {
  if (Number.isInteger(value)) return String(value);
  let digits = 4;
  while (digits < 17 && Number.isInteger(Number(value.toPrecision(digits)))) digits++;
  return String(Number(value.toPrecision(digits)));
}

export function viewOf({ bytes }: Bytes): DataView {
  if (typeof bytes !== "string") return bytes;
  return new DataView(Uint8Array.from(atob(bytes), (char) => char.charCodeAt(0)).buffer);
}

/** Spell a column's values. An int64 goes through BigInt, so 2**53 + 1 stays exact. */
export function spell(column: Values): string[] {
  if (Array.isArray(column)) return column;
  const { dtype } = column;
  const reader = READERS[dtype];
  if (!reader) throw new Error(`No reader for ${dtype}`);
  const view = viewOf(column);
  const [size, read] = reader;
  return Array.from({ length: view.byteLength / size }, (_, i) => read(view, i * size));
}
