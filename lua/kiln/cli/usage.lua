-- The text of kiln --help.
return [=[
usage: kiln [options] [script.lua [arguments]]
       kiln [options] program.c|.cpp|.cu [arguments]
       kiln [options] COMMAND [arguments]

With no script and no -e, kiln starts the REPL; type .help there.

options:
  -e CODE        run CODE
  -l [NAME=]MOD  require MOD into the global MOD, or NAME
  -i             enter the REPL afterwards
  -E             ignore LUA_INIT, LUA_PATH and LUA_CPATH
  -W             turn Lua's warnings on
  -              read the script from standard input
  --             stop reading options
  --sim          run CUDA on the simulator, as KILN_CUDA=sim does
  --check        build C with memory checks
  --verbose      log each load's steps and times
  --watch        run again whenever the script or a file that it loads is saved
  -v, --version  print the version
  -h, --help     print this; after a command, that command's help

options for a program, which come before its name:
  --with FILE    another source or object file
  -I FOLDER, -D NAME[=VALUE], -L FOLDER
                 as for a compiler
  --library LIB  link with a library, as a compiler's -l does
  --flag FLAG    any other compiler flag, such as -std=c++20

commands:
  new NAME       write a working op, with C, CUDA, a gradient and a test
  build OP       export an op as a library
  bench OP       time an op
  serve          be the far side of kiln.remote, over standard input and output
  cache          list, size or clear the cache
  doctor         report what is installed, and how to get what is not
]=]
