-- Through OpenSSH, to an sshd that this spec starts on the loopback address. Its keys, its configuration and even its
-- user are in a scratch folder: nss_wrapper gives it a passwd file, and uid_wrapper keeps it from acting as root.
local helpers = require "remote.helpers"
local kiln = require "kiln"
local support = require "support"

local USER_ID = 54321
local WRAPPERS = "libuid_wrapper.so libnss_wrapper.so"

local function output(arguments)
  local result = support.run(arguments)
  assert(result.status == 0, result.output)
  return (result.output:gsub("\n$", ""))
end

if support.is_windows then
  pending("a machine over ssh (the tests have no ssh that runs on Windows)")
  return
end

local sshd = support.exists("/usr/sbin/sshd") and "/usr/sbin/sshd" or support.build_dir .. "/sshd/usr/sbin/sshd"
if not support.exists(sshd) or support.run({ "ssh", "-V" }).status ~= 0
  or support.run({ "env", "LD_PRELOAD=" .. WRAPPERS, "true" }).output ~= "" then
  pending("a machine over ssh (ssh, sshd, nss_wrapper or uid_wrapper is not installed)")
  return
end

local folder = support.folder()

-- Since OpenSSH 9.8 sshd starts other programs, which it looks for where they would be installed.
local function helper_settings()
  local lines = {}
  for setting, name in pairs { SshdSessionPath = "sshd-session", SshdAuthPath = "sshd-auth" } do
    local path = sshd:gsub("sbin/sshd$", "lib/openssh/" .. name)
    if support.exists(path) then lines[#lines + 1] = ('%s "%s"\n'):format(setting, path) end
  end
  return table.concat(lines)
end

-- Returns its process's id and its port, or nothing.
local function start_sshd()
  local environment = {
    LD_PRELOAD = WRAPPERS, UID_WRAPPER = "1", NSS_WRAPPER_PASSWD = folder .. "/passwd",
    NSS_WRAPPER_GROUP = folder .. "/group",
  }
  for _, id in ipairs { "RUID", "EUID", "SUID", "RGID", "EGID", "SGID" } do
    environment["UID_WRAPPER_INITIAL_" .. id] = tostring(USER_ID)
  end
  for attempt = 1, 5 do
    local port, log = math.random(20000, 32000), ("%s/log%d"):format(folder, attempt)
    support.write(log, "")
    local command = support.command({ "timeout", "300", sshd, "-D", "-e", "-f", folder .. "/sshd_config",
      "-p", tostring(port) }, environment)
    local id = output { "sh", "-c", ("%s >%s 2>&1 </dev/null & echo $!"):format(command, support.quote(log)) }
    for _ = 1, 200 do
      if support.read(log):find("Server listening") then return tonumber(id), port end
      if support.read(log):find("Cannot bind") then break end
      assert(support.exists("/proc/" .. id), support.read(log))
      os.execute("sleep 0.05")
    end
  end
end

describe("over ssh", function()
  local server, port, settings

  lazy_setup(function()
    for _, key in ipairs { "host", "client", "stranger" } do
      output { "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder .. "/" .. key }
    end
    output { "mkdir", folder .. "/it's bin", folder .. "/bin" }
    output { "ln", "-s", support.kiln, folder .. "/it's bin/kiln" }
    support.write(folder .. "/passwd", ("tester:x:%d:%d::%s:%s/shell\n"):format(USER_ID, USER_ID, folder, folder))
    support.write(folder .. "/group", ("tester:x:%d:\n"):format(USER_ID))
    support.write(folder .. "/banner", "Authorised users only\n")
    local shell = { "#!/bin/sh", "printf 'Welcome, and no newline'", 'PATH="$HOME/it\'s bin:$PATH"' }
    for _, name in ipairs { "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS" } do
      table.insert(shell, ("export %s=%s"):format(name, support.quote(os.getenv(name) or "")))
    end
    support.write(folder .. "/shell", table.concat(shell, "\n") .. '\nexec /bin/sh "$@"\n')
    support.write(folder .. "/sshd_config", (([[
      ListenAddress 127.0.0.1
      HostKey FOLDER/host
      AuthorizedKeysFile FOLDER/client.pub
      Banner FOLDER/banner
      PidFile none
      UsePAM no
      StrictModes no
      PasswordAuthentication no
      KbdInteractiveAuthentication no
    ]]):gsub("FOLDER", folder)) .. helper_settings())
    output { "chmod", "+x", folder .. "/shell" }
    server, port = start_sshd()
    support.write(folder .. "/known", ("[127.0.0.1]:%s %s"):format(port, support.read(folder .. "/host.pub")))
    function settings(key)
      return { "-F", "none", "-i", folder .. "/" .. key, "-p", tostring(port), "-o", "IdentitiesOnly=yes",
        "-o", "IdentityAgent=none", "-o", "UserKnownHostsFile=" .. folder .. "/known" }
    end
  end)

  lazy_teardown(function()
    if not server then return end
    output { "kill", tostring(server) }
    assert.is_true(helpers.ends(server))
  end)

  local function over_ssh(name, test)
    it(name, function()
      if not server then return pending("sshd cannot listen on the loopback address") end
      test()
    end)
  end

  over_ssh("loads, calls, moves tensors and ends", function()
    local box = kiln.remote("tester@127.0.0.1", { ssh = settings "client", kiln = "~/it's bin/kiln" })
    local m, id = box:load { c = "void twice(float *x, int n) { while (n--) x[n] *= 2; }" }, helpers.process_id(box)
    local x = kiln.randn(1 << 20)
    local there = box:tensor(x)
    m.twice(there, #there)
    assert.is_true(there:to("cpu"):eq(x * 2):all():item())
    assert.is_true(support.exists(folder .. "/.cache/kiln/remote/1/files"))
    local bad = kiln.op { sources = support.folder { ["bad.c"] = "int f(void) { return x; }" } .. "/bad.c" }
    assert.same({ pcall(bad.load, bad) }, { pcall(box.load, box, bad) })
    box:close()
    assert.is_true(helpers.ends(id))
  end)

  over_ssh("reports a dropped link, and the far side ends", function()
    local box <close> = kiln.remote("tester@127.0.0.1", { ssh = settings "client" })
    local id = helpers.process_id(box)
    support.raises(function()
      box:run(function() -- it kills the sshd process of this one connection, which is its nearest such ancestor
        local ancestor, name = "self", nil
        while not (name or ""):find("sshd") do
          local own, parent = io.open("/proc/" .. ancestor .. "/stat"):read("a"):match("%((.*)%) . (%d+)")
          name = own
          if not name:find("sshd") then ancestor = parent end
        end
        os.execute("kill -9 " .. ancestor)
        repeat until false
      end)
    end, "tester@127.0.0.1: the connection is lost", "status 255")
    assert.is_true(helpers.ends(id))
  end)

  over_ssh("says when kiln is missing, or the login is refused", function()
    support.raises(function() kiln.remote("tester@127.0.0.1", { ssh = settings "client", kiln = "no-kiln; true" }) end,
      "install Kiln there", "no-kiln; true")
    support.raises(function() kiln.remote("tester@127.0.0.1", { ssh = settings "stranger" }) end, "Permission denied")
  end)

  over_ssh("runs kiln bench", function()
    local words = settings "client"
    support.write(folder .. "/bin/ssh", ('#!/bin/sh\n%s "$@"\n')
      :format(support.command({ output { "sh", "-c", "command -v ssh" }, table.unpack(words) })))
    support.write(folder .. "/sum.c",
      "float sum(const float *x, int n) { float s = 0; while (n--) s += x[n]; return s; }")
    output { "chmod", "+x", folder .. "/bin/ssh" }
    local result = support.run({ support.kiln, "bench", folder .. "/sum.c", "sum", "kiln.ones(8)", "8", "--min-ms", "1",
      "--on", "tester@127.0.0.1" }, { PATH = folder .. "/bin:" .. os.getenv("PATH") })
    assert.matches("sum: .* median, .* on tester@127.0.0.1\n", result.output)
  end)
end)
