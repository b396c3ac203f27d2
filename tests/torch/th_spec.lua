local kiln = require "kiln"
local raises = require("support").raises

require("support.tiers")("a C extension over TH", function(load)
  local m = load [[
    #include <TH/TH.h>
    int transpose(THFloatTensor *in, THFloatTensor *out) {
      THArgCheck(THFloatTensor_nDimension(in) == 2, 1, "expected a matrix, got %d dimensions", in->nDimension);
      THFloatTensor *rows = THFloatTensor_newContiguous(in);
      THFloatTensor_resize2d(out, in->size[1], THFloatTensor_size(in, 0));
      for (int i = 0; i < THFloatTensor_nElement(in); i++)
        THFloatTensor_set2d(out, i % in->size[1], i / in->size[1], THFloatTensor_data(rows)[i]);
      THFloatTensor_free(rows);
      return 1;
    }
    void resize(THLongTensor *t, int count) { THLongTensor_resize1d(t, count); }
    void large(THLongTensor *out) {
      THLongTensor *made = THLongTensor_new();
      THLongTensor_resize2d(made, 1, 2);
      THLongTensor_fill(made, (1LL << 60) + 1);
      THLongTensor_retain(made), THLongTensor_free(made), THLongTensor_retain(out), THLongTensor_free(out);
      THLongTensor_copy(out, made);
      THLongTensor_free(made);
    }
    void copy(THLongTensor *out, THLongTensor *in) { THLongTensor_copy(out, in); }
    double element(THDoubleTensor *t, int i) { return THDoubleTensor_get1d(t, i); }
  ]]

  it("reads strided tensors, and resizes its arguments", function()
    local x, out = kiln.arange(6):reshape(2, 3), kiln.zeros(0)
    m.transpose(x, out)
    assert.same(x:transpose():totable(), out:totable())
    m.transpose(x:transpose(), out)
    assert.same(x:totable(), out:totable())
  end)

  it("keeps the first elements of what it resizes", function()
    local t = kiln.tensor({ 1, 2, 3 }, "int64")
    m.resize(t, 2)
    assert.same({ 1, 2 }, t:totable())
    m.resize(t, 1000)
    assert.same({ 1000, 1, 2 }, { #t, t[0], t[1] })
  end)

  it("makes, fills, copies and frees tensors", function()
    local out = kiln.zeros({ 2, 1 }, "int64")
    m.large(out)
    assert.same({ { (1 << 60) + 1 }, { (1 << 60) + 1 } }, out:totable())
  end)

  it("ends the call at an error", function()
    raises(function() m.transpose(kiln.zeros(3), kiln.zeros(0)) end, "expected a matrix, got 1 dimensions")
    raises(function() m.element(kiln.zeros(3), 0) end, "expected a THDoubleTensor, got a tensor of another dtype")
    raises(function() m.element(kiln.zeros(3, "float64"), 3) end, "an index is out of range")
    raises(function() m.copy(kiln.zeros(3, "int64"), kiln.zeros(2, "int64")) end, "differ in their number of elements")
  end)
end)
