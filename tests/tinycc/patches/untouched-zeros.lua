return {
  { "a large array holds zeros, and takes no memory until it is used", 1, [[
    #include <sys/mman.h>
    static char arena[64 << 20];
    int f(int a) {
      unsigned char is_resident = 1;
      char *middle = (char *)((long)(arena + (32 << 20)) & -4096L);
      return mincore(middle, 4096, &is_resident) == 0 && !(is_resident & 1) && *middle == 0 && arena[a] == 0;
    }]] },
}
