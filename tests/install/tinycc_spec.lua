-- Where a build finds TinyCC's source. Kiln is configured with a stand-in for apt-get, so no case uses the network.
local common = require "install.common"
local support = require "support"

local succeeds = common.succeeds

if support.is_windows then
  return it("a build finds TinyCC's source", function() pending("the tests have no CMake that runs on Windows") end)
end

local TARBALL = "tcc_0.9.27+git20200814.62c30a4a.orig.tar.bz2"

-- A machine whose apt knows nothing, or has its packages in the folder `mirror`.
local function machine(mirror)
  local answer = mirror and support.quote(("'copy:%s/tcc.deb' tcc.deb 1 SHA256:0"):format(mirror))
  local bin = support.folder({ ["apt-get"] = "#!/bin/sh\n" .. (answer and "echo " .. answer or "exit 100") .. "\n" })
  succeeds({ "chmod", "+x", bin .. "/apt-get" })
  return { PATH = bin .. ":" .. os.getenv("PATH"), XDG_CACHE_HOME = support.folder(), KILN_TCC_SOURCE = false }
end

local function configure(environment, source)
  local build = support.folder()
  succeeds({ "cmake", "-S", support.source_dir, "-B", build, "-DKILN_TESTS=OFF", "-DKILN_EXAMPLES=OFF",
    "-DKILN_PREBUILT=OFF", source and "-DKILN_TCC_SOURCE=" .. source }, environment)
  return build
end

local function check_taken(environment, source)
  local build = configure(environment, source)
  common.assert_same_tinycc(build .. "/tinycc")
  return build
end

local function check_refused(environment, source, reason)
  local message = support.raises(function() configure(environment, source) end):gsub("%s+", " ") -- CMake wraps it
  for _, text in ipairs({ reason, TARBALL, "-DKILN_TCC_SOURCE=" }) do assert.matches(text, message, 1, true) end
end

-- A new copy of the unchanged source.
local function unpacked()
  local folder = support.folder()
  succeeds({ "tar", "-xf", support.build_dir .. "/tinycc-source.tar.gz", "-C", folder })
  return folder
end

describe("KILN_TCC_SOURCE", function()
  it("names a tarball, as an option or in the environment", function()
    local tarball = support.folder() .. "/my source.tar.gz"
    succeeds({ "tar", "-czf", tarball, "-C", unpacked(), "--transform=s|^\\.|tinycc|", "." }) -- in a top folder
    local build, environment = check_taken(machine(), tarball), machine()
    environment.KILN_TCC_SOURCE = build .. "/tinycc-source.tar.gz" -- the one that is installed
    check_taken(environment)
  end)

  it("names a folder, which is left as it was", function()
    local folder = unpacked()
    check_taken(machine(), folder)
    succeeds({ "diff", "-r", folder, unpacked() })
  end)

  it("is refused if it is missing, no archive, or changed", function()
    local folder = unpacked()
    check_refused(machine(), folder .. "/absent", "does not exist")
    check_refused(machine(), folder .. "/tcc.h", "is not the unchanged source")
    support.write(folder .. "/tcc.h", "\n" .. support.read(folder .. "/tcc.h"))
    check_refused(machine(), folder, "is not the unchanged source")
  end)
end)

describe("without KILN_TCC_SOURCE", function()
  it("and without apt, the error says what to get", function()
    check_refused(machine(), nil, "apt is missing")
  end)

  it("a mirror's file with the wrong hash is refused", function()
    common.needs("/usr/lib/apt/apt-helper", pending)
    check_refused(machine(support.folder({ [TARBALL] = "something else" })), nil, "apt could not get")
  end)

  it("the tarball comes from apt's mirror, and is kept for builds that have none", function()
    common.needs("/usr/lib/apt/apt-helper", pending)
    if not common.tinycc_source:find(TARBALL, 1, true) then return pending("Debian's tarball is not at hand") end
    local online, offline = machine(support.folder({ [TARBALL] = support.read(common.tinycc_source) })), machine()
    offline.XDG_CACHE_HOME = online.XDG_CACHE_HOME
    check_taken(online)
    check_taken(offline)
  end)
end)

describe("scripts/tinycc", function()
  it("opens the patched source, and saves the same patches", function()
    common.needs("git", pending)
    local root = support.folder({ ["src/.keep"] = "", ["build/.keep"] = "" })
    succeeds({ "cp", "-r", support.source_dir .. "/scripts", root })
    succeeds({ "cp", "-r", support.source_dir .. "/src/tinycc", root .. "/src" })
    succeeds({ "cp", support.build_dir .. "/tinycc-source.tar.gz", root .. "/build" })
    succeeds({ root .. "/scripts/tinycc", "open", root .. "/work" })
    common.assert_same_tinycc(root .. "/work")
    succeeds({ "rm", "-r", root .. "/src/tinycc/patches" })
    succeeds({ root .. "/scripts/tinycc", "save", root .. "/work" })
    succeeds({ "diff", "-r", root .. "/src/tinycc", support.source_dir .. "/src/tinycc" })
  end)
end)
