std = "lua54"
max_line_length = 120
exclude_files = { "build*/", "tests/data/manual/" }
files["tests/**/*_spec.lua"] = { std = "+busted" }
files["tests/tinycc/patches/*.lua"] = { read_globals = { assert = { other_fields = true } } }
