/**
 * JSON that leaves nothing out. `JSON.stringify` writes a Set as `{}` and NaN as `null`, so the
 * gate would judge another call than the one that runs. Throws a TypeError for such a value.
 */
export function exactJson(data: unknown): string {
  return JSON.stringify(data, function (this: Record<string, unknown>, key, shown: unknown) {
    const value = this[key];
    // The gate reads a number that comes as text exactly.
    if (typeof value === "bigint") return value.toString();
    if (value instanceof Date ? shown !== null : value === shown && isPlain(value)) return shown;
    throw new TypeError(`${JSON.stringify(key)} is not JSON data`);
  });
}

function isPlain(value: unknown): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object") return typeof value !== "function" && typeof value !== "symbol";
  if (value === null || Array.isArray(value)) return true;
  // Not compared with Object.prototype, of which each realm has its own.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
