local support = require "support"

describe("the command", function()
  it("runs -e with kiln defined", function()
    assert.equal("true\n", support.eval("print(kiln == require 'kiln')"))
  end)

  it("keeps Kiln's internals private", function()
    assert.is_false((pcall(require, "kiln.core.file")))
  end)
end)
