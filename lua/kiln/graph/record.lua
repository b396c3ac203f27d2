-- kiln.graph: runs a function under the recorder, makes sure that it has left nothing behind that a replay would
-- not renew, and has the plan made.
local Reads = require "kiln.graph.reads"
local Recorder = require "kiln.graph.recorder"
local core = require "kiln.core.tensor"
local gradients = require "kiln.graph.gradients"
local guards = require "kiln.graph.guards"
local plan = require "kiln.graph.plan"
local replay = require "kiln.core.replay"
local templates = require "kiln.graph.templates"

---An example tensor, and the one that the function gets in its place. That has a storage of its own, so the
---recorder can tell it from any other argument or captured tensor with the same memory.
---@class kiln.Example
---@field tensor kiln.Tensor
---@field buffer kiln.GraphBuffer
---@field template userdata

---@param recorder kiln.Recorder
---@param reads kiln.Reads
---@param arguments table from table.pack
---@return table given the arguments for the function
---@return table<kiln.Tensor, kiln.Example> examples by the tensor that stands for each
local function stand_for_arguments(recorder, reads, arguments)
  local examples, tables = {}, {}
  local given = templates.map_list(arguments, "argument", function(tensor, name)
    if not core.is_tensor(tensor) then return tensor end
    if not core.storage(tensor) then error(("kiln.graph: %s has been freed"):format(name), 0) end
    local own, buffer, template = recorder:add_argument(tensor, name)
    gradients.adopt_argument(recorder, own, tensor, buffer)
    examples[own] = { tensor = tensor, buffer = buffer, template = template }
    return own
  end, tables)
  for holder in next, tables do reads:read_metamethods(debug.getmetatable(holder), "an argument") end
  return given, examples
end

---@param recorder kiln.Recorder
---@param results table from table.pack
---@param examples table<kiln.Tensor, kiln.Example>
---@param originals table<userdata, kiln.Tensor> gets each result that lies in captured memory, by its template
---@return table
local function template_of_results(recorder, results, examples, originals)
  return templates.map_list(results, "result", function(tensor, name)
    if not core.is_tensor(tensor) then return tensor end
    if not core.storage(tensor) then error(("kiln.graph: %s has been freed"):format(name), 0) end
    local template, place = recorder:result(tensor)
    local history = core.history(tensor)
    local node = history and history.node
    if place.buffer.role == "captured" then
      if history and not node then return tensor end
      originals[template] = tensor
    end
    place.is_whole, place.has_node = examples[tensor] ~= nil, node ~= nil
    place.has_loss = core.loss(tensor) ~= nil or node ~= nil and node.inputs ~= nil
    return template
  end)
end

---A result that has outlived a collection is a captured tensor itself, and no view that the function made.
---@param recorder kiln.Recorder
---@param results table their templates
---@param originals table<userdata, kiln.Tensor> with weak values
---@return table
local function settle_results(recorder, results, originals)
  return templates.map_list(results, "result", function(template, name)
    local place = recorder.places[template]
    if not place or originals[template] then return originals[template] or template end
    if place.has_loss and place.has_node and place.buffer.role ~= "made" then
      error(("kiln.graph: %s is a view that requires gradients, which a replay cannot give; detach() it")
        :format(name), 0)
    end
    return template
  end)
end

---Everything that refers to the function's tensors is in this call's frame, and goes with it.
---@param recorder kiln.Recorder
---@param reads kiln.Reads
---@param fn function
---@param arguments table
---@param originals table<userdata, kiln.Tensor>
---@return table arguments their templates
---@return table results likewise
local function run(recorder, reads, fn, arguments, originals)
  local given, examples = stand_for_arguments(recorder, reads, arguments)
  local function to_template(value) return examples[value] and examples[value].template or value end
  local expected = templates.map_list(given, "argument", to_template)
  local outcome = table.pack(replay.record(recorder, reads, fn, table.unpack(given, 1, given.n)))
  gradients.settle(recorder)
  for _, example in next, examples do gradients.count_writes(example.tensor, example.buffer) end
  if not outcome[1] then error(outcome[2], 0) end
  if recorder.failure then error(recorder.failure, 0) end
  local change = templates.difference(expected, templates.map_list(given, "argument", to_template))
  if change then
    error(("kiln.graph: the function assigns to its argument %s, which a replay cannot do; copy into the tensor, "
      .. "or return the new value"):format(change), 0)
  end
  local results = table.pack(table.unpack(outcome, 2, outcome.n))
  reads:read_deeply(results) -- a replay returns copies of their tables
  return expected, template_of_results(recorder, results, examples, originals)
end

---A replay cannot tell that the kiln.no_grad around its recording has ended, and would drop gradients unseen.
---@param recorder kiln.Recorder
---@param reachable table<kiln.Tensor, true>
---@param arguments table
local function check_no_grad(recorder, reachable, arguments)
  if require("kiln.autograd.graph").follows(nil) then return end
  local is_tracked = false
  for tensor in next, reachable do
    is_tracked = is_tracked or core.storage(tensor) and recorder:find(tensor) and tensor.requires_grad or false
  end
  templates.map_list(arguments, "argument", function(value)
    is_tracked = is_tracked or core.storage(value) and value.requires_grad or false
  end)
  if not is_tracked then return end
  error("kiln.graph: it is called inside kiln.no_grad, and uses a tensor that requires gradients; put kiln.no_grad "
    .. "inside the function, so that it holds for every replay", 0)
end

---@param fn function
---@param ... any
---@return kiln.Graph
return function(fn, ...)
  if type(fn) ~= "function" then error("kiln.graph: expected a function, got " .. type(fn), 0) end
  local outer = core.recorder()
  if outer then outer:refuse("kiln.graph", "records another graph") end
  local recorder, originals = Recorder.new(), setmetatable({}, { __mode = "v" })
  local reads = Reads.new(recorder)
  local arguments, results = run(recorder, reads, fn, table.pack(...), originals)
  recorder:check_nothing_is_kept() -- which collects all that the function made for itself
  check_no_grad(recorder, reads.tensors, table.pack(...))
  results = settle_results(recorder, results, originals)
  return plan(recorder, arguments, results, guards.list(reads, recorder), gradients.list(recorder))
end
