import type { Column } from "./scene";

type Reader = [size: number, read: (view: DataView, offset: number) => string];

const READERS: Record<string, Reader> = {
  int8: [1, (view, at) => String(view.getInt8(at))],
  int16: [2, (view, at) => String(view.getInt16(at, true))],
  int32: [4, (view, at) => String(view.getInt32(at, true))],
  int64: [8, (view, at) => String(view.getBigInt64(at, true))],
  float32: [4, (view, at) => float(view.getFloat32(at, true))],
  float64: [8, (view, at) => float(view.getFloat64(at, true))],
};

function float(value: number): string {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
}

/** Spell a column's values. An int64 goes through BigInt, so 2**53 + 1 stays exact. */
export function spell(column: Column): string[] {
  if (Array.isArray(column)) return column;
  const { bytes, dtype } = column;
  const reader = READERS[dtype];
  if (!reader) throw new Error(`No reader for ${dtype}`);
  const view =
    typeof bytes === "string"
      ? new DataView(Uint8Array.from(atob(bytes), (char) => char.charCodeAt(0)).buffer)
      : bytes;
  const [size, read] = reader;
  return Array.from({ length: view.byteLength / size }, (_, i) => read(view, i * size));
}
