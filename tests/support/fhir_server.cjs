// An in-memory FHIR R4 server built from Medplum's router. It rejects a bundle that violates the R4 definitions.
// Usage: NODE_PATH=<node_modules> node fhir_server.cjs; it prints its port.
const http = require("node:http");
const { json } = require("node:stream/consumers");
const core = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository, makeSimpleRequest } = require("@medplum/fhir-router");

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const router = new FhirRouter();
const repository = new MemoryRepository();

// Medplum resolves conditional references in its database layer, which the in-memory repository lacks.
async function resolveSubject({ subject }) {
  if (subject?.reference?.includes("?")) {
    const patients = await repository.searchResources(core.parseSearchRequest(subject.reference));
    if (patients.length !== 1) {
      throw new core.OperationOutcomeError(core.badRequest("The conditional reference must match one patient"));
    }
    subject.reference = core.getReferenceString(patients[0]);
  }
}

async function handleRequest(request) {
  if (request.url === "/metadata") {
    return [core.allOk, { resourceType: "CapabilityStatement", fhirVersion: "4.0.1" }];
  }
  const body = request.method === "GET" ? undefined : await json(request);
  if (body) {
    core.validateResource(body);
    for (const { resource } of body.entry ?? []) {
      core.validateResource(resource);
      await resolveSubject(resource);
    }
  }
  const fhirRequest = makeSimpleRequest(request.method, request.url.slice(1), body);
  return router.handleRequest({ ...fhirRequest, config: { transactions: true } }, repository);
}

const server = http.createServer(async (request, response) => {
  const [outcome, resource] = await handleRequest(request).catch((error) => [core.normalizeOperationOutcome(error)]);
  response.writeHead(core.getStatus(outcome), { "Content-Type": "application/fhir+json" });
  response.end(JSON.stringify(resource ?? outcome));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
