local same_values = require "tinycc.same_values"

return {
  { "max_align_t and <float.h>", function()
    local names = { "sizeof(max_align_t)", "_Alignof(max_align_t)", "DECIMAL_DIG", "FLT_EVAL_METHOD" }
    for ending in ("MAX MIN EPSILON TRUE_MIN DIG DECIMAL_DIG MANT_DIG HAS_SUBNORM MIN_EXP MAX_10_EXP"):gmatch("%S+") do
      for _, type in ipairs { "FLT_", "DBL_", "LDBL_" } do names[#names + 1] = type .. ending end
    end
    same_values("#include <float.h>\n#include <stddef.h>", names)
  end },
}
