-- The mangled names of the kernels that a host half launches, on their way back to C++. No name may make it raise.
local instances = require "kiln.cuda.host.instances"

return function(bytes)
  local mangled = bytes:match("^[^\0]*")
  local instance = instances.read(mangled)
  local namesake = { name = instance.name, is_defined = true }
  instances.expression(instance, { kernels = { namesake, namesake }, wide_longs = { signed = true, unsigned = true } })
  instances.element_type(instance)
  instances.has_parameters("_Z" .. mangled, instance)
  instances.launchable(bytes, 1)
end
