return {
  { "the left operand is read before a call changes it", 1111, [[
    static int count, cells[2], *cursor = cells;
    static int bump(void) { cells[0]++; return ++count; }
    static int move(void) { cursor++; return 0; }
    static int clear(int *p) { *p = 0; return 0; }
    int f(int a) {
      int *p = &a, ones = count - bump() == -1, tens = cells[0] + bump() == 3, hundreds = cursor[move()] == 2;
      return ones + 10 * tens + 100 * hundreds + 1000 * (a - clear(p));
    }]] },
}
