/** Short names for the types that are generated from the server's OpenAPI description. */

import type { components, paths } from "./schema.js";

type Named<Path> = Path extends `/v1/${infer Name}` ? Name : never;
type Post<Name extends Operation> = paths[`/v1/${Name}`]["post"];
type Json<Part extends { content: { "application/json": unknown } }> =
  Part["content"]["application/json"];

export type Operation = Named<keyof paths>;
export type Body<Name extends Operation> = Json<Post<Name>["requestBody"]>;
export type Answer<Name extends Operation> = Json<Post<Name>["responses"][200]>;

export type Approval = components["schemas"]["Approval"];
export type Claim = components["schemas"]["Claim"];
export type Decision = components["schemas"]["Decision"];
