-- A far side that prints, crashes, hangs, lies or is not there: each gives a clear error, and leaves no process.
local helpers = require "remote.helpers"
local kiln = require "kiln"
local support = require "support"

local GREETING = "\nkiln serve: protocol 1, Kiln 1.0\n"
local op = kiln.op { compiler = "tcc", c = helpers.SIGNALS .. [[
  void die(int number) { kill(getpid(), number); }
  void nap(int milliseconds) { usleep(milliseconds * 1000); }
]] }

local NAP = "kiln.load { c = '#include <unistd.h>\\nvoid nap(void) { sleep(60); }', compiler = 'tcc' }.nap()"

local function open(command, options)
  options = options or {}
  options.name, options.command = "box", command
  return kiln.remote(options)
end

-- A far side that is this Lua code.
local function impostor(code, options)
  return open({ support.kiln, "-e", "io.stdout:setvbuf 'no' " .. code }, options)
end

-- Lua code that starts a process which sleeps, and writes its id to a file.
local function starting_sleeper(record)
  local sleeper = helpers.PRELUDE .. "print(signals.own_id()) io.stdout:flush() " .. NAP
  return ("sleeper = io.popen(%q) io.open(%q, 'w'):write(sleeper:read()):close() ")
    :format(helpers.shell_command(sleeper), record)
end

describe("kiln.remote", function()
  it("refuses a host that could be read as an option, and bad options", function()
    for _, host in ipairs { "-oProxyCommand=false", "me@-x", "a b", "a;b", "$(x)", "a\nb" } do
      support.raises(function() kiln.remote(host) end, "is not the name of a host")
    end
    support.raises(function() kiln.remote() end, "expected a host")
    support.raises(function() kiln.remote { command = "kiln serve" } end, "'command' must be a list")
    support.raises(function() kiln.remote { command = {} } end, "'command' is empty")
    support.raises(function() kiln.remote { comand = {} } end, "command")
    support.raises(function() kiln.remote { command = { "/absent/kiln" } } end, "cannot find the program /absent/kiln")
  end)

  it("names the machine that lacks a device", function()
    local box <close> = kiln.remote { command = { support.kiln, "serve" }, name = "far" }
    support.raises(function() box:device("cuda:99") end, "far: ")
  end)

  it("says why there is no kiln serve", function()
    support.raises(function() open { "sh", "-c", "/absent/kiln serve" } end,
      "status 127", "install Kiln there", "--remote-kiln", "/absent/kiln")
    support.raises(function() impostor("print '\\nkiln serve: protocol 99, Kiln 7.1' " .. NAP) end,
      "its Kiln 7.1 speaks protocol 99", "speaks protocol 1")
    support.raises(function() impostor("while true do print(('y\\n'):rep(1000)) end") end, "prints something else")
    local record = support.folder() .. "/id"
    support.raises(function()
      impostor(starting_sleeper(record) .. "print 'Password:' " .. NAP, { connect_timeout = 5 })
    end, "did not answer in 5 s", "Password:")
    assert.is_true(helpers.ends(tonumber(support.read(record))))
  end)

  it("passes over what a login prints", function()
    local box <close> = open(helpers.command(nil, {
      [[LUA_INIT=io.write('Welcome\nKn\0\255 kiln serve') io.stderr:write('banner\n')]] }))
    assert.same({ 3, kiln.version }, { box:run(math.abs, -3), box.version })
  end)
end)

describe("a far side", function()
  it("that dies gives its status and last words, for good", function()
    local box <close> = helpers.open()
    local m, x = box:load(op), box:tensor { 1 }
    support.raises(function() m.die(9) end, "box: the connection is lost", "by signal 9")
    support.raises(function() return x + 1 end, "by signal 9")
    local printed = support.run { support.kiln, "-e", helpers.opening() .. [[
      box:run(function() io.write("goodbye") io.stderr:write("last words") os.exit(3) end)]] }
    assert.matches("goodbye.*with status 3. It said:\nlast words", printed.output)
  end)

  it("may take longer than the timeout, but not be silent for that long", function()
    local box <close> = helpers.open { timeout = 1.5 }
    local m, id = box:load(op), helpers.process_id(box)
    m.nap(2500)
    support.raises(function() m.die(19) end, "nothing has come from it for 1.5 s") -- SIGSTOP
    assert.is_true(helpers.ends(id))
  end)

  it("that stops reading fails a large transfer", function()
    local box <close> = helpers.open { timeout = 1 }
    local x = kiln.empty(8 << 20, "uint8", box:device())
    helpers.send(helpers.process_id(box), helpers.STOP)
    support.raises(function() x:copy(kiln.zeros(8 << 20, "uint8")) end, "nothing has come from it")
  end)

  it("has what it prints relayed in order, whatever the bytes", function()
    assert.equal("one\nKnR\173\0\0\0\0two\nnil\nthree\n" .. ("x"):rep(300000), support.eval(helpers.opening() .. [[
      local m = box:load { compiler = "tcc", c = [=[
        #include <stdio.h>
        #include <unistd.h>
        void say(void) { write(1, "KnR\255\0\0\0\0", 8); printf("two\n"); }]=] }
      print("one")
      m.say()
      print(box:run(function() return io.read() end))
      box:run(print, "three")
      box:run(function() io.write(("x"):rep(300000)) end)]]))
  end)

  it("ends on close, with what it has started", function()
    local box, record = helpers.open(), support.folder() .. "/id"
    local id = helpers.process_id(box)
    box:run(function(code) load(code)() end, starting_sleeper(record))
    box:close()
    assert.is_true(helpers.ends(id) and helpers.ends(tonumber(support.read(record))))
  end)

  it("ends when the near side is killed, even in a call that cannot be interrupted", function()
    local printed = support.run { support.kiln, "-e", helpers.PRELUDE .. helpers.opening() .. [[
      print(box:load(SIGNALLING).own_id())
      io.stdout:flush()
      box:load { compiler = "tcc", c = SIGNALS .. [=[
        void stick(int near) {
        #ifndef _WIN32 /* where nothing cuts a sleep short */
          signal(SIGINT, SIG_IGN);
        #endif
          kill(near, SIGKILL);
          sleep(60);
        }]=] }.stick(signals.own_id())]] }
    assert.is_true(helpers.ends(tonumber(printed.output:match("%d+"))))
  end)

  it("is interrupted by Ctrl-C, and goes on", function()
    local script = support.folder { ["press.lua"] = helpers.PRELUDE .. helpers.opening() .. [[
      local m = box:load { compiler = "tcc", c = SIGNALS .. [=[
        int spin(int near) { kill(near, SIGINT); for (;;); }
        int add(int a, int b) { return a + b; }]=] }
      print(pcall(pcall, m.spin, signals.own_id()))
      print(m.add(1, 2))]] } .. "/press.lua"
    assert.matches("^false\tinterrupted\n.*3\n", support.run({ support.kiln, script }).output)
  end)

  for direction, copy in pairs { upload = "there:copy(here)", download = "here:copy(there)" } do
    it("stays in step when Ctrl-C cuts a stalled " .. direction .. " short", function()
      local presser = helpers.shell_command(helpers.PRELUDE .. [[
        local near = io.read("n")
        kiln.load { c = SIGNALS .. "void nap(void) { usleep(500000); }", compiler = "tcc" }.nap()
        signals.send(near, 2)]])
      local printed = support.run { support.kiln, "-e", helpers.PRELUDE .. helpers.opening() .. ([[
        local far = box:load(SIGNALLING).own_id()
        local here, there = kiln.ones(8 << 20, "uint8"), kiln.ones(8 << 20, "uint8", box:device())
        local function stall_and_copy()
          signals.send(far, 19)
          presser = io.popen(%q, "w")
          presser:write(signals.own_id(), "\n"):flush()
          %s
        end
        pcall(function() -- Ctrl-C stays pending until it has reached the script's own code
          pcall(stall_and_copy)
          repeat until false
        end)
        signals.send(far, 18)
        print(there:to("cpu"):sum():item() >> 20)]]):format(presser, copy) }
      assert.equal("8\n", printed.output)
    end)
  end
end)

describe("a far side that breaks the protocol", function()
  local frames = require "remote.frames"
  local frame, text, integer = frames.frame, frames.text, frames.integer

  -- It answers the greeting's request, and then gives these bytes.
  local function liar(bytes)
    local folder = support.folder { replies = GREETING .. frame("R", "{;}") .. bytes }
    return impostor(([[
      io.write(io.open(%q):read("a"))
      io.open(%q, "w"):write(io.read("a")):close()]]):format(folder .. "/replies", folder .. "/requests")), folder
  end

  it("is not believed", function()
    local outside = "{;" .. text "handle" .. integer(1) .. text "device" .. text "cpu" .. text "bytes" .. integer(4)
      .. text "offset" .. integer(0) .. text "shape" .. "{" .. integer(5) .. ";}}"
    for bytes, problem in pairs {
      ["some noise from a shell"] = "something other than kiln serve",
      [string.pack("<c4I4", "KnR\173", 0xffffffff)] = "something other than kiln serve",
      [frame("D", "data")] = "something other than kiln serve",
      [frame("Q", text "call")] = "something other than kiln serve",
      [frame("R", "s\255\255\255\127")] = "it ends too soon",
      [frame("R", ("{"):rep(1000))] = "too deep",
      [frame("R", "fx" .. text "parcel" .. "{;}")] = "an unknown kind of value",
      [frame("R", "fx" .. text "argument" .. integer(1))] = "an unknown tensor",
      [frame("R", "fx" .. text "tensor" .. outside)] = "does not lie within its block",
    } do
      local box <close> = liar(bytes)
      support.raises(function() box:run(print) end, problem)
    end
  end)

  it("cannot set a global that no function assigns, or anything that is not captured", function()
    local globals = { scale = 2 }
    local function change(node, key) return "{;" .. integer(node) .. "{{" .. text(key) .. integer(9) .. ";};}}" end
    for changes, problem in pairs { -- the nodes are the call, its function, that one's _ENV, and the globals
      [change(4, "scale")] = "a global that no function assigns", [change(3, "x")] = "a function's environment",
      [change(2, "x")] = "an unknown node", [change(99, "x")] = "an unknown node",
    } do
      local box <close> = liar(frame("N", "") .. frame("R", "f") .. frame("R", changes))
      support.raises(function() box:run(load("return scale", "", "t", globals)) end, problem)
    end
    assert.same({ scale = 2 }, globals)
  end)

  it("cannot write past a tensor", function()
    local box <close> = liar(frame("R", text "cpu") .. frame("R", integer(1)) .. frame("D", ("x"):rep(5)))
    support.raises(function() kiln.empty(4, "uint8", box:device()):to("cpu") end, "the connection is lost")
  end)

  it("gets no file that it was not offered", function()
    local secret = support.folder { secret = "hunter2" } .. "/secret"
    local box, folder = liar(frame("R", text "/tree" .. "{" .. text(secret) .. ";}" .. text "/tree"))
    support.raises(function() box:load(op) end, "a file that it was not offered")
    box:close()
    assert.is_nil(support.read(folder .. "/requests"):find("hunter2"))
  end)

  it("and a near side cannot write outside the cache, or past a block", function()
    local folder = support.folder()
    local function store(name) return frame("Q", text "store" .. "{;" .. text(name) .. text "x" .. "}") end
    local requests = store("/../../../../escaped") .. store("relative") .. store("/a\0b")
      .. store("/..\\..\\..\\..\\escaped")
      .. frame("Q", text "allocate" .. text "cpu" .. integer(4))
      .. frame("Q", text "write" .. integer(1) .. integer(2) .. integer(3)) .. frame("D", "abc") .. "not a frame"
    local result = support.run(helpers.command(folder .. "/cache"), nil, { input = requests })
    assert.equal(support.is_windows and 4 or 3, select(2, result.output:gsub("not a plain absolute path", "")))
    assert.matches("does not lie within its block.*its input is not Kiln's protocol", result.output)
    assert.is_false(support.exists(folder .. "/escaped"))
  end)
end)
