-- Which compiler a request starts on.
local codes = require "kiln.c.code"
local requests = require "kiln.c.request"
local system = require "kiln.core.system"

local M = {}

---@param artifact kiln.Artifact
---@param origin string
---@param variant kiln.Variant
---@param join kiln.Join? the running program that it takes over
---@return kiln.Code
function M.open(artifact, origin, variant, join)
  local code, problem = codes.from_artifact(artifact, origin, variant.linkage, join)
  if code then return code end
  local undefined = assert(problem):match("undefined symbol: ([^%s,]+)")
  if undefined then error(require("kiln.c.refusals").undefined(variant.request, undefined, variant.explain), 0) end
  error(("%s: %s"):format(artifact.name, problem), 0)
end

---@param variant kiln.Variant
---@return kiln.Code?
---@return kiln.Refusal?
function M.try_tinycc(variant)
  local request, linkage = variant.request, variant.linkage
  local reason = requests.rules_out_tinycc(request)
  if reason then return nil, { reason = reason } end
  local started = system.now()
  local function resolve(name)
    return linkage:resolve(name)
  end
  local is_replaceable = variant.compiler == "auto" and request.compiler ~= nil
  local linked, refusal = require("kiln.c.tcc").build(request, resolve, variant.log, is_replaceable)
  if not linked then return nil, refusal end
  variant.log("TinyCC compiled it in %.2f ms", (system.now() - started) * 1e3)
  linkage:keep_if_lasting(linked.holder)
  return codes.from_tinycc(linked)
end

---@param variant kiln.Variant
---@return kiln.Code?
local function try_cache(variant)
  local cache, key = requests.cache(variant.request), variant.request.key
  local artifact, reason = cache:get(key)
  variant.log("cache %s: %s", artifact and "hit" or "miss", artifact and cache:path(key) or reason)
  return artifact and M.open(artifact, "cache", variant)
end

---The quickest code that is right.
---@param variant kiln.Variant
---@return kiln.Code
function M.first_code(variant)
  local request, choice = variant.request, variant.compiler
  local why_not_cc = choice == "tcc" and 'compiler is "tcc"' or request.no_compiler
  if system.prebuilt_only then error(("%s: this host loads only prebuilt modules"):format(request.name), 0) end
  if choice == "cc" and why_not_cc then error(("%s: %s"):format(request.name, why_not_cc), 0) end
  if choice ~= "cc" then
    local code, refusal = not why_not_cc and try_cache(variant), nil
    if not code then code, refusal = M.try_tinycc(variant) end
    if code then return code end
    assert(refusal)
    if why_not_cc or refusal.is_final then
      local refusals = require "kiln.c.refusals"
      error(refusals.describe(request, refusal, not refusal.is_final and why_not_cc or nil, variant.explain), 0)
    end
    local reason = refusal.reason or refusal.messages:match("[^\n]*error[^\n]*")
    variant.log("going straight to the system compiler: %s", reason)
  end
  local artifact, origin = require("kiln.c.system").fetch(request, variant.log)
  return M.open(artifact, origin, variant)
end

return M
