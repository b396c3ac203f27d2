-- In a checkout: luarocks --lua-version 5.4 make
rockspec_format = "3.0"
package = "kiln"
version = "dev-1"
source = { url = "." }
description = {
  summary = "Loads C and CUDA into Lua 5.4 at run time",
  detailed = "Building it needs CMake, patch, xxHash's header, and apt or TinyCC's source in $KILN_TCC_SOURCE. "
    .. "The rock holds the module, without the command.",
}
supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
external_dependencies = { XXHASH = { header = "xxhash.h" } }
build = {
  type = "command",
  build_command = [[cmake -S . -B build.luarocks -DKILN_TESTS=OFF -DKILN_EXAMPLES=OFF -DKILN_PREBUILT=OFF ]]
    .. [[-DKILN_LUA_INCLUDE_DIR="$(LUA_INCDIR)" -DKILN_ROCK_DIR="$(LIBDIR)" ]]
    .. [[&& cmake --build build.luarocks --parallel 4 --target kiln-shared kiln-sim]],
  install_command = "cmake --install build.luarocks",
  copy_directories = {},
}
