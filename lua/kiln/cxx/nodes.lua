-- The nodes that C++ adds to the gradient graph in the course of a call, as a torch::autograd::Function does.
-- src/bind/call/reference_node.c calls these.
--
-- The graph does not see what C++ computes between nodes. So it trusts only a call's arguments and the outputs of its
-- nodes, as long as nothing has written to them, and a node that takes any other floats refuses gradients.
local core = require "kiln.core.tensor"
local graph = require "kiln.autograd.graph"

local M = {}

local UNKNOWN = "no gradient passes through %s, since C++ has made or changed its tensor %d outside any "
  .. "torch::autograd::Function. Compute that in the caller, or in the function's forward"

---What is known during one call.
---@class kiln.cxx.Record
---@field backward function? the module's, which runs that of any node
---@field versions table<lightuserdata, integer> of the tensors that are trusted, by their addresses
---@field begun kiln.cxx.Inputs[] for each node
---@field kept kiln.Tensor[][] the nodes' outputs, which C++ does not keep alive

---@class kiln.cxx.Inputs
---@field histories kiln.History[] of those that a gradient should reach
---@field positions integer[] of each of those, among all
---@field unknown integer? the position of one that is not trusted
---@field loss string? one's, which no gradient can get past

---@class kiln.cxx.Input
---@field is_inexact boolean? it is a tensor of a dtype that has gradients
---@field tensor kiln.Tensor? the one that C++ got it from
---@field address lightuserdata? of that

---@class kiln.cxx.Output
---@field tensor kiln.Tensor? a new view of it
---@field is_constant boolean?
---@field overwritten kiln.Tensor? the tensor that it is, if the node has changed that in place

---@param code kiln.Code? the caller's
---@param versions table<lightuserdata, integer>
---@return kiln.cxx.Record
function M.new_record(code, versions)
  local loaded = code and code.cxx
  return { backward = loaded and loaded:node_backward(), versions = versions, begun = {}, kept = {} }
end

---@param record kiln.cxx.Record
---@param given kiln.cxx.Input[]
---@return integer? place
function M.begin(record, given)
  if not graph.recording() then return nil end
  local inputs = { histories = {}, positions = {} }
  for position, input in ipairs(given) do
    local tensor = input.tensor
    if not (tensor and record.versions[input.address] == core.version(tensor)) then
      inputs.unknown = inputs.unknown or input.is_inexact and position
    elseif core.tracked(tensor) then
      table.insert(inputs.histories, graph.source(tensor))
      table.insert(inputs.positions, position)
    else
      inputs.loss = inputs.loss or core.loss(tensor)
    end
  end
  table.insert(record.begun, inputs)
  return #record.begun
end

---A tensor that was changed in place is now the node's result. A leaf stays one, as after any write.
---@param output kiln.cxx.Output
---@param history kiln.History
---@return kiln.Tensor
local function result_of(output, history)
  local given = output.overwritten
  if not given or core.tracked(given) and not core.history(given).version then return assert(output.tensor) end
  core.set_history(given, history, true)
  return given
end

---@param record kiln.cxx.Record
---@param place integer
---@param name string
---@param owner userdata of the context
---@param context lightuserdata? nil for a copy
---@param outputs kiln.cxx.Output[]
---@param saved kiln.Tensor[]
---@return table<integer, kiln.Tensor> results that C++ goes on with
function M.finish(record, place, name, owner, context, outputs, saved)
  local inputs, run, results, histories = record.begun[place], record.backward, {}, {}
  local node = { name = name, inputs = inputs.histories, saved = {}, fault = inputs.loss }
  if inputs.unknown then node.fault = UNKNOWN:format(name, inputs.unknown) end
  if context and not run then node.fault = ("no gradient passes through %s, which is another module's"):format(name) end
  for index, tensor in ipairs(saved) do node.saved[index] = { tensor = tensor, version = core.watch(tensor) } end
  for index, output in ipairs(outputs) do
    results[index] = output.overwritten or output.tensor
    if output.tensor and not output.is_constant then
      histories[#histories + 1] = graph.attach(output.tensor, node)
      results[index] = result_of(output, histories[#histories])
    end
  end
  function node.backward(gathered)
    if core.recorder() then error(("backward: a static graph cannot record that of %s"):format(name), 0) end
    local gradients, restored, _ = {}, {}, owner -- which lasts as long as this function
    for index, history in ipairs(histories) do
      gradients[index] = gathered[history] or core.zeros(history.shape, history.dtype, history.device)
    end
    for index, each in ipairs(node.saved) do restored[index] = graph.restore(each, name) end
    local returned, found = context and assert(run)(context, gradients, restored) or gradients, {}
    for index, position in ipairs(inputs.positions) do
      found[index] = returned[position] and returned[position]:detach()
    end
    return found
  end
  table.insert(record.kept, results)
  return results
end

return M
