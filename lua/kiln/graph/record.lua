-- kiln.graph: runs a function under the recorder, makes sure that it has left nothing behind that a replay would
-- not renew, and has the plan made.
local Recorder = require "kiln.graph.recorder"
local core = require "kiln.core.tensor"
local gradients = require "kiln.graph.gradients"
local guards = require "kiln.graph.guards"
local iterators = require "kiln.graph.iterators"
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
---@param arguments table from table.pack
---@return table given the arguments for the function
---@return table<kiln.Tensor, kiln.Example> examples by the tensor that stands for each
local function stand_for_arguments(recorder, arguments)
  local examples = {}
  local given = templates.map_list(arguments, "argument", function(tensor, name)
    if not core.is_tensor(tensor) then return tensor end
    if not core.storage(tensor) then error(("kiln.graph: %s has been freed"):format(name), 0) end
    local own, buffer, template = recorder:add_argument(tensor, name)
    gradients.adopt_argument(recorder, own, tensor, buffer)
    examples[own] = { tensor = tensor, buffer = buffer, template = template }
    return own
  end)
  return given, examples
end

---@param recorder kiln.Recorder
---@param results table from table.pack
---@param examples table<kiln.Tensor, kiln.Example>
---@param known table<kiln.Tensor, true> the tensors that the function could reach before it ran
---@return table
local function template_of_results(recorder, results, examples, known)
  return templates.map_list(results, "result", function(tensor, name)
    if not core.is_tensor(tensor) then return tensor end
    if not core.storage(tensor) then error(("kiln.graph: %s has been freed"):format(name), 0) end
    local template, place = recorder:result(tensor)
    local history = core.history(tensor)
    local node = history and history.node
    if place.buffer.role == "captured" and (known[tensor] or history and not node) then return tensor end
    place.is_whole = examples[tensor] ~= nil
    place.has_loss = core.loss(tensor) ~= nil or node ~= nil and node.inputs ~= nil
    if place.has_loss and node and place.buffer.role ~= "made" then
      error(("kiln.graph: %s is a view that requires gradients, which a replay cannot give; detach() it")
        :format(name), 0)
    end
    return template
  end)
end

---Everything that refers to the function's tensors is in this call's frame, and goes with it.
---@param recorder kiln.Recorder
---@param fn function
---@param arguments table
---@param known table<kiln.Tensor, true>
---@return table arguments their templates
---@return table results likewise
local function run(recorder, fn, arguments, known)
  local given, examples = stand_for_arguments(recorder, arguments)
  local function to_template(value) return examples[value] and examples[value].template or value end
  local expected = templates.map_list(given, "argument", to_template)
  local outcome = table.pack(replay.record(recorder, fn, table.unpack(given, 1, given.n)))
  gradients.settle(recorder)
  for _, example in next, examples do gradients.count_writes(example.tensor, example.buffer) end
  if not outcome[1] then error(outcome[2], 0) end
  if recorder.failure then error(recorder.failure, 0) end
  local change = templates.difference(expected, templates.map_list(given, "argument", to_template))
  if change then
    error(("kiln.graph: the function assigns to its argument %s, which a replay cannot do; copy into the tensor, "
      .. "or return the new value"):format(change), 0)
  end
  return expected, template_of_results(recorder, table.pack(table.unpack(outcome, 2, outcome.n)), examples, known)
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
  local recorder, reachable = Recorder.new(), guards.survey(fn, table.pack(...))
  local watch <close> = iterators.watch(reachable)
  local arguments, results = run(recorder, fn, table.pack(...), reachable.tensors)
  watch:check()
  check_no_grad(recorder, reachable.tensors, table.pack(...))
  recorder:check_nothing_is_kept()
  return plan(recorder, arguments, results, guards.list(reachable, recorder), gradients.list(recorder))
end
