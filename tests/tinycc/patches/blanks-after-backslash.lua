return {
  { "in a comment, a macro and a string", 23, table.concat({
    "#define TWENTY \\ ", "20",
    "int f(int a) { // goes on \\ \t", "a = 100;",
    'return TWENTY + a * sizeof "a\\  ', 'b"; }',
  }, "\n") },
}
