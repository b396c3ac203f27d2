return {
  { "leaves the next member's byte alone", 5, [[
    #include <sys/mman.h>
    #include <unistd.h>
    struct s { int flag : 4; char other; };
    int f(int a) {
      long page = sysconf(_SC_PAGESIZE);
      char *pages = mmap(0, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      struct s *s = (struct s *)(pages + page - 1);
      mprotect(pages + page, page, PROT_READ);
      s->flag = 4 + a;
      a = s->flag;
      munmap(pages, 2 * page);
      return a;
    }]] },
}
