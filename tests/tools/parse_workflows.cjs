// Usage: node parse_workflows.cjs PARSER FILE...
// Prints each error that GitHub's own parser finds in the workflow files.
const { readFileSync } = require("node:fs");
const [bundle, ...files] = process.argv.slice(2);
const parser = require(bundle);

files.forEach(async (name) => {
  const file = { name, content: readFileSync(name, "utf8") };
  const { context, value } = parser.parseWorkflow(file, new parser.NoOperationTraceWriter());
  if (value) await parser.convertWorkflowTemplate(context, value);
  for (const { message } of context.errors.getErrors()) {
    console.log(message);
    process.exitCode = 1;
  }
});
