// Name a Python for the runtime in $CI_PYTHON: the container's own, or else one that no other step can see.
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, mkdtempSync } from "node:fs";
import { gunzipSync } from "node:zlib";

const PROBE = "import json, sys; assert sys.version_info >= (3, 9); sys.stdout.write(sys.executable)";

function installed() {
  const versioned = Array.from({ length: 22 }, (_, index) => `python3.${30 - index}`);
  for (const name of [process.env.CI_PYTHON || "python3", ...versioned]) {
    const { status, stdout } = spawnSync(name, ["-IS", "-c", PROBE], { encoding: "utf8" });
    if (status === 0) return stdout;
  }
}

async function downloaded() {
  const build = JSON.parse(process.env.INPUT_BUILDS)[process.arch];
  if (!build) throw new Error(`there is none for ${process.arch}`);
  console.log(`The container has no Python 3.9 or later. Fetching ${build.url}`);
  const response = await fetch(build.url);
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const archive = Buffer.from(await response.arrayBuffer());
  if (createHash("sha256").update(archive).digest("hex") !== build.sha256) throw new Error("its SHA-256 is wrong");
  const folder = mkdtempSync(`${process.env.RUNNER_TEMP}/ci-python-`);
  execFileSync("tar", ["-x", "--no-same-owner", "-f", "-", "-C", folder], { input: gunzipSync(archive) });
  return execFileSync(`${folder}/python/bin/python3`, ["-IS", "-c", PROBE], { encoding: "utf8" });
}

try {
  appendFileSync(process.env.GITHUB_ENV, `CI_PYTHON=${installed() ?? (await downloaded())}\n`);
} catch (error) {
  const remedy = "Add Python 3.9 or later to the image, or name one as the host's `python`.";
  console.log(`::error::ci-gen could not fetch a Python for its runtime: ${error.message}. ${remedy}`);
  process.exitCode = 1;
}
