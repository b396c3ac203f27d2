-- Prebuilds one shipped op: kiln prebuild.lua INIT_FILE LIBRARY DEPFILE CPU WITH_CUDA
local init, library, depfile, cpu, with_cuda = table.unpack(arg)
dofile(init):extend { with_cuda = with_cuda == "1" and "auto" }:export(library, { cpu = cpu, depfile = depfile })
