local kiln = require "kiln"

-- Each @ is a place inside another construct, where an error may stop the compiler.
local SOURCE = [[
  static const int *const table[] = { (int[]){ 1, 2 @ }, (int[]){ 3 } };
  int f(int a) {
    int sum = sizeof(a @ + 1) + _Generic(a @, int: 10, default: 20);
    for (int i = 0; i < 3; i++) {
      int row[a + 1], *pair = (int[]){ i, a };
      row[a] = pair[0] + pair[1];
      switch (i) { case 0: @ continue; case 1 @: sum += row[a]; break; default: goto last; @ }
    }
  last:
    sum += ({ __label__ out; goto out; @ out: ; 100; });
    return sum + table[0][1] + (0 && (a @));
  }]]

return {
  { "an error anywhere leaves the next source right", function()
    local good = SOURCE:gsub("@", "")
    local want = kiln.load { c = good, compiler = "cc" }.f(1)
    for at in SOURCE:gmatch("()@") do
      local bad = (SOURCE:sub(1, at - 1) .. " nowhere nowhere " .. SOURCE:sub(at + 1)):gsub("@", "")
      assert.is_false((pcall(kiln.load, { c = bad, compiler = "tcc" })))
      assert.equal(want, kiln.load { c = good, compiler = "tcc", defines = { AFTER = at } }.f(1))
      for _, stray in ipairs({ "case 1:;", "break;", "continue;", "goto out;" }) do
        assert.is_false((pcall(kiln.load, { c = "void g(void) { " .. stray .. " }", compiler = "tcc" })))
      end
    end
  end },
}
