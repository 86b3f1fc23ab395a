// The README's request through a generated client. It must compile in strict mode with no cast.
import createClient from "openapi-fetch";
import type { paths } from "./cytodist";

const client = createClient<paths>({ baseUrl: "http://localhost:8000" });

export async function firstDistance(ids: string[]): Promise<number | null> {
  const { data: job, error } = await client.POST("/v1/distances", {
    params: { header: { prefer: "wait=60" } },
    body: { samples: ids },
  });
  if (error) {
    throw new Error(error.code === "queue_full" ? "Try again later." : error.detail);
  }
  if (job.result?.kind !== "distances") {
    throw new Error(`The job is ${job.status}.`);
  }
  // @ts-expect-error Only the result of a search has queries, which shows that results are not typed as `any`.
  job.result.queries;
  return job.result.matrix[0][1];
}
