-- What is left of the process after a fault, and after loaded code has left things in it. Each case has a process of
-- its own, which `timeout` ends if it hangs.
local support = require "support"

local SHARED, ABORTED = support.target.SHARED_SUFFIX, support.is_windows and 3 or 134

local function run(compiler, code, script)
  local program = ("local compiler = %q local m = kiln.load { compiler = compiler, c = %q, %s } %s")
    :format(compiler, code.c, code.fields or "", script)
  local result = support.run({ "timeout", "--kill-after=1", "60", support.kiln, "-e", program },
    { KILN_NUM_THREADS = "2" })
  result.output = result.output:gsub("kiln: [^\n]*: waiting for [^\n]*\n", "") -- on a busy machine
  return result
end

local function succeeds(output, ...)
  assert.same({ output = output, status = 0 }, run(...))
end

local LOCKS = { c = [[
  #include <kiln/op.h>
  #include <dlfcn.h>
  #include <pthread.h>
  #include <stdio.h>
  #include <time.h>
  #include <unistd.h>
  static char *volatile bad = (char *)8;
  static FILE *file;
  static pthread_t caller;
  static volatile int has_started;
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static void crash(void) { *bad = 1; }
  static void nothing(void) {}
  static void fail(int how) {
    if (how == 0) printf("%s%s", bad, "");
    if (how == 1) fwrite(bad, 1, 5, file);
    if (how == 2) flockfile(stdout), flockfile(stdout), crash();
    if (how == 3) pthread_mutex_lock(&mutex), crash();
    if (how == 4) pthread_rwlock_wrlock(&rwlock), crash();
    if (how == 5) pthread_once(&once, crash);
    if (how == 6) localtime_r(&(time_t){0}, (struct tm *)bad);
    if (how == 7) dlsym(0, bad);
  }
  static void range(int64_t begin, int64_t end, void *how) {
    if (pthread_equal(pthread_self(), caller)) while (!has_started) usleep(1000);
    else has_started = 1, fail(*(int *)how);
  }
  void on_worker(int how) {
    if (!file) file = tmpfile();
    caller = pthread_self(), has_started = 0;
    kiln_parallel_for(2, 1, range, &how);
  }
  int use_all(void) {
    return fprintf(file, "%d", 7) + pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex)
      + pthread_rwlock_rdlock(&rwlock) + pthread_rwlock_unlock(&rwlock);
  }
  int use_once(void) { return pthread_once(&once, nothing); }
  int hold(void) { return pthread_mutex_lock(&mutex); }
  int is_held(void) { return pthread_mutex_trylock(&mutex) != 0; }
]] }

-- Kiln's <windows.h> has only some of what these tests call.
local WINDOWS = [[
  unsigned long GetCurrentThreadId(void), WaitForSingleObject(void *, unsigned long);
  void *CreateThread(void *, unsigned long long, unsigned long (*)(void *), void *, unsigned long, unsigned long *);
  void Sleep(unsigned long), ExitThread(unsigned long);
]]

if support.is_windows then
  LOCKS = { fields = 'libraries = "ntdll"', c = WINDOWS .. [[
    #include <kiln/op.h>
    #include <stdio.h>
    void InitializeCriticalSection(void *), EnterCriticalSection(void *), LeaveCriticalSection(void *);
    void AcquireSRWLockExclusive(void *), ReleaseSRWLockExclusive(void *), AcquireSRWLockShared(void *);
    unsigned char TryAcquireSRWLockExclusive(void *);
    int TryEnterCriticalSection(void *);
    void _lock_file(FILE *), LdrLockLoaderLock(unsigned long, unsigned long *, void **);
    static char *volatile bad = (char *)8;
    static unsigned long caller;
    static volatile int has_started;
    static void *section[5], *lock, *kept;
    static void crash(void) { *bad = 1; }
    static void fail(int how) {
      if (how == 0) printf("%s%s", bad, "");
      if (how == 1) fprintf(stderr, "%s%s", bad, "");
      if (how == 2) _lock_file(stdout), _lock_file(stdout), crash();
      if (how == 3) EnterCriticalSection(section), EnterCriticalSection(section), crash();
      if (how == 4) TryEnterCriticalSection(section), crash();
      if (how == 5) AcquireSRWLockExclusive(&lock), crash();
      if (how == 6) AcquireSRWLockShared(&lock), crash();
      if (how == 7) LdrLockLoaderLock(0, 0, &kept), crash();
    }
    static void range(int64_t begin, int64_t end, void *how) {
      if (GetCurrentThreadId() == caller) while (!has_started) Sleep(1);
      else has_started = 1, fail(*(int *)how);
    }
    void on_worker(int how) {
      if (!caller) InitializeCriticalSection(section);
      caller = GetCurrentThreadId(), has_started = 0;
      kiln_parallel_for(2, 1, range, &how);
    }
    int use_all(void) {
      EnterCriticalSection(section), LeaveCriticalSection(section);
      AcquireSRWLockExclusive(&lock), ReleaseSRWLockExclusive(&lock);
      return 1 + fflush(stderr);
    }
    int use_once(void) { return 0; }
    void hold(void) { AcquireSRWLockExclusive(&kept); }
    int is_held(void) { return !TryAcquireSRWLockExclusive(&kept); }
  ]] }
end

local function library(code)
  local folder = support.folder({ ["l.c"] = code })
  local product = folder .. "/libl" .. SHARED
  assert.same({ output = "", status = 0 }, support.run({ "cc", "-shared", "-fPIC", "-o", product, folder .. "/l.c" }))
  return ("objects = %q"):format(product)
end

for _, compiler in ipairs({ "tcc", "cc" }) do
  describe("a fault on " .. compiler, function()
    it("leaves no lock held by a worker thread", function()
      succeeds(("false\t1\t1970\n"):rep(7) .. "0\n", compiler, LOCKS, [[
        for how = 0, 6 do print(pcall(m.on_worker, how), m.use_all(), os.date("!%Y", 0)) end
        print(m.use_once())]])
    end)

    it("leaves alone a lock that an earlier call took", function()
      succeeds("1\n", compiler, LOCKS, "m.hold() pcall(m.on_worker, 0) print(m.is_held())")
    end)

    it("ends the process and names the call, if a lock cannot be released", function()
      if support.sanitized() then return pending("the sanitizer may meet the bad pointer first") end
      local result = run(compiler, LOCKS, "print('before') pcall(m.on_worker, 7) print('after')")
      assert.matches("^before\nkiln: on_worker: segmentation fault.*left locked, so the process cannot go on\n",
        result.output)
      assert.equal(ABORTED, result.status)
    end)

    it("is an error when a library ends at a breakpoint, as GLib's g_error does", function()
      local fields = library [[
        #include <signal.h>
        #ifdef _WIN32
        #include <windows.h>
        #define raise(number) DebugBreak()
        #endif
        #ifdef __aarch64__
        #define BREAKPOINT "brk 0"
        #else
        #define BREAKPOINT "int3"
        #endif
        int stop(int how) { if (how == 0) raise(SIGTRAP); if (how == 1) __asm__(BREAKPOINT); return 9; }]]
      local result = run(compiler, { c = "int stop(int);\nint f(int how) { return stop(how) + 1; }", fields = fields },
        "for how = 0, 2 do print(select(2, pcall(m.f, how))) end")
      assert.matches("^" .. ("f: a breakpoint was reached[^\n]*\n"):rep(2) .. "10\n$", result.output)
      assert.equal(0, result.status)
    end)

    it("is an error when a library aborts, fails an assertion or exits", function()
      local fields = library [[
        #include <assert.h>
        #include <stdlib.h>
        int quit(int how) { if (how == 0) abort(); if (how == 1) exit(4); assert(how == 3); return 9; }]]
      local result = run(compiler, { c = "int quit(int);\nint f(int how) { return quit(how) + 1; }", fields = fields },
        "for _, how in ipairs { 0, 1, 2, 0, 3 } do print(select(2, pcall(m.f, how))) io.flush() end")
      local aborted = "f: abort%(%) was called in a library in f at [^\n]*:2\n"
      if support.is_windows then -- where a library's own calls are replaced, so more is known
        aborted = "f: abort%(%) was called[^\n]*\n"
        return assert.matches("^" .. aborted .. "f: exit%(4%) was called[^\n]*\nf: assertion 'how == 3' failed[^\n]*\n"
          .. aborted .. "10\n$", result.output)
      end
      assert.matches("^" .. aborted .. "f: exit%(4%) was called[^\n]*\n[^\n]*how == 3[^\n]*\n"
        .. "f: an assertion failed in a library in f at [^\n]*:2\n" .. aborted .. "10\n$", result.output)
      assert.equal(0, result.status)
    end)

    it("ends the process and names the call, after a double free", function()
      if support.sanitized() then return pending("the sanitizer reports it first") end
      if support.is_windows then -- Wine's heap lets a double free pass, so this raises what Windows' does
        local result = run(compiler, { c = [[
          void RaiseException(unsigned long, unsigned long, unsigned long, const void *);
          void twice(void) { RaiseException(0xC0000374, 1, 0, 0); }]] },
          "print('before') pcall(m.twice) print('after')")
        assert.matches("^before\nkiln: twice: the system found the heap overwritten[^\n]*cannot go on\n", result.output)
        return assert.not_matches("after", result.output)
      end
      local code = { c = "#include <stdlib.h>\nvoid twice(void) { void *volatile p = malloc(9); free(p); free(p); }" }
      local result = run(compiler, code, "print('before') pcall(m.twice) print('after')")
      assert.matches("^before\n.*kiln: twice: free%(%): double free[^\n]*cannot go on\n", result.output)
      assert.not_matches("after", result.output)
      assert.equal(ABORTED, result.status)
    end)

    it("ends the process and names the call, on a thread that the code started", function()
      local result = run(compiler, { c = support.is_windows and WINDOWS .. [[
        static unsigned long crash(void *p) { return *(volatile int *)p; }
        void start(void) { WaitForSingleObject(CreateThread(0, 0, crash, 0, 0, 0), -1); }]] or [[
        #include <pthread.h>
        static void *crash(void *p) { return *(void *volatile *)p; }
        void start(void) { pthread_t thread; pthread_create(&thread, 0, crash, 0); pthread_join(thread, 0); }]] },
        "io.write('before ') m.start()")
      assert.matches("^before kiln: Segmentation fault on another thread, during the call of start;", result.output)
      assert.not_equal(0, result.status)
    end)

    it("is an error when the code ends the thread that called it", function()
      local head, call = "#include <pthread.h>\n", "pthread_exit(0)"
      if support.is_windows then head, call = WINDOWS, "ExitThread(0)" end
      succeeds(("f: %s was called\n"):format(support.is_windows and call or "pthread_exit()"), compiler,
        { c = ("%svoid f(void) { %s; }"):format(head, call) },
        "print(select(2, pcall(m.f)):match('.* was called'))")
    end)

    it("or an exit, in a child that the call has forked, ends that child", function()
      if support.is_windows then return pending("Windows has no fork") end
      succeeds("7\t6\t9\n", compiler, { c = [[
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int child(int how) {
          int status;
          int id = fork();
          if (!id) how == 0 ? exit(7) : how == 1 ? abort() : _Exit(9);
          waitpid(id, &status, 0);
          return WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
        }]] }, "print(m.child(0), m.child(1), m.child(2))")
    end)
  end)

  describe("what code on " .. compiler .. " leaves in the process", function()
    local HEAD = [[
      #include <pthread.h>
      #include <signal.h>
      #include <stdio.h>
      #include <stdlib.h>
      #include <unistd.h>
      void say(void);
      static void handler(void) { say(); }
    ]]
    local IMPORT = ("imports = kiln.op { compiler = compiler, c = %q }")
      :format('#include <stdio.h>\nvoid say(void) { puts("called"); fflush(stdout); }')
    local LIBC = [[local libc = kiln.load { headers = { "signal.h", "unistd.h", "pthread.h" } }]]
    local CASES = {
      on_exit = { "on_exit((void (*)(int, void *))handler, 0);", "" },
      atexit = { "atexit(handler);", "" },
      pthread_atfork = { "pthread_atfork(handler, 0, 0);", LIBC .. " if libc.fork() == 0 then libc._exit(0) end" },
      signal = { "signal(SIGUSR1, (void (*)(int))handler);", LIBC .. " libc.raise(10)" },
    }
    if support.is_windows then
      HEAD = "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\nvoid say(void);\n" .. WINDOWS
        .. "static void handler(void) { say(); }\n"
      CASES = {
        atexit = CASES.atexit,
        signal = { "signal(SIGTERM, (void (*)(int))handler);", 'kiln.load { c = "int raise(int);" .. '
          .. '"void f(void) { raise(15); }" }.f()' },
      }
    end
    local DROP = "m.start() m = nil for _ = 1, 5 do collectgarbage() end "

    for name, case in pairs(CASES) do
      it("through " .. name .. " still runs once the module has been dropped", function()
        local code = { c = HEAD .. "void start(void) {" .. case[1] .. "}", fields = IMPORT }
        succeeds("called\n", compiler, code, DROP .. case[2])
      end)
    end

    it("may be a thread that runs on, with a key's destructor", function()
      local code = { fields = IMPORT, c = HEAD .. (support.is_windows and [[
        unsigned long FlsAlloc(void (*)(void *)), GetFileAttributesA(const char *);
        int FlsSetValue(unsigned long, void *);
        static void finish(void *flag) { say(); while (remove(flag)) Sleep(1); }
        static unsigned long spin(void *unused) { for (volatile int i = 0;; i++) {} }
        static unsigned long wait_for(void *flag) {
          FlsSetValue(FlsAlloc(finish), flag);
          while (GetFileAttributesA(flag) == -1) Sleep(1);
          return 0;
        }
        void start(void) { CreateThread(0, 0, spin, 0, 0, 0), CreateThread(0, 0, wait_for, FLAG, 0, 0); }]] or [[
        static pthread_key_t key;
        static void *spin(void *unused) { for (volatile int i = 0;; i++) {} }
        static void *wait_for(void *flag) {
          pthread_setspecific(key, flag);
          while (access(flag, F_OK)) usleep(1000);
          return 0;
        }
        static void finish(void *flag) { say(); remove(flag); }
        void start(void) {
          pthread_t thread;
          pthread_key_create(&key, finish);
          pthread_create(&thread, 0, spin, 0), pthread_detach(thread);
          pthread_create(&thread, 0, wait_for, FLAG), pthread_detach(thread);
        }]]) }
      local flag = support.folder() .. "/flag"
      code.c = code.c:gsub("FLAG", function() return ("%q"):format(flag) end)
      succeeds("called\n", compiler, code, DROP .. ([[
        local flag = %q
        io.open(flag, "w"):close()
        repeat local still <close> = io.open(flag) until not still]]):format(flag))
    end)

    it("outlives the host that loaded it, and an export's does too", function()
      local code = HEAD .. 'void say(void) { puts("called"); } void start(void) { on_exit((void *)handler, 0); }'
      if support.is_windows then code = code:gsub("on_exit%b()", "atexit(handler)") end
      local script = ([[
        local kiln = require "kiln"
        local op = kiln.op { compiler = %q, c = %q }
        op:load().start()
        kiln.load_module(op:export(%q)).start()]]):format(compiler, code, support.folder() .. "/a" .. SHARED)
      assert.equal("called\ncalled\n", support.eval(script))
      if support.sanitized() then return end -- stock Lua cannot load a sanitized library
      assert.same({ output = "called\ncalled\n", status = 0 },
        support.run({ support.is_windows and support.build_dir .. "/lua" or "lua5.4", "-e", script },
          { LUA_CPATH = support.build_dir .. "/?" .. SHARED }))
    end)
  end)
end

describe("a fault", function()
  it("in the initialiser of a C++ static lets the next call try again", function()
    local folder = support.folder({ ["a.cc"] = 'extern "C" int f(const int *p) { static int v = *p; return v; }' })
    succeeds("false\t5\t5\n", "cc", { c = "int unused;", fields = ("sources = %q"):format(folder .. "/a.cc") },
      "print(pcall(m.f, kiln.null), m.f { 5 }, m.f { 6 })")
  end)

  it("in an OpenMP region ends the process and names the call", function()
    local result = run("cc", { fields = 'cflags = "-fopenmp"', c = [[
      void f(volatile int *p) {
        #pragma omp parallel num_threads(2)
        #pragma omp master
        *p = 1;
      }]] }, "pcall(m.f, kiln.null) print('after')")
    assert.matches("^kiln: f: segmentation fault.*OpenMP.*cannot go on\n", result.output)
    assert.equal(ABORTED, result.status)
  end)

  it("after the stack has been overwritten ends the process and says so", function()
    if support.sanitized() then return pending("the sanitizer reports it first") end
    local code = { c = "int *none; void f(int size, int fill) { static char *p, *end; static int byte; char a[16]; "
      .. "for (p = a, end = a + size, byte = fill; p < end; p++) *p = byte; *none = 1; }" }
    for size = 16, 512, 48 do -- a short write harms only the function's own frame
      local result = run("tcc", code, ("assert(not pcall(m.f, %d, %d)) print 'goes on'"):format(size, size % 32 * 4))
      local has_ended = result.status ~= 0 and result.output:find("^kiln: [^\n]*cannot go on\n")
      assert(has_ended or result.output == "goes on\n" and result.status == 0, size .. ": " .. result.output)
    end
    assert.matches("overwrote the stack", run("tcc", code, "pcall(m.f, 3000, 0)").output)
  end)

  it("in a constructor is reported before the process ends", function()
    local result = run("cc", { c = "int *volatile p; __attribute__((constructor)) void start(void) { *p = 1; }" }, "")
    assert.matches(support.is_windows and "^kiln: inline: cannot load the library" -- its loader catches the fault
      or "^kiln: Segmentation fault outside any call, such as in a constructor", result.output)
    assert.not_equal(0, result.status)
  end)
end)

if support.is_windows then
  -- gcc has no __try, so these are written as Microsoft's compiler would write them.
  local HANDLERS = [[
    int cleanups;
    void clean(void) { cleanups++; }
    int count(void) { return cleanups; }
    #define READER(name, phase, scope) __asm__(".text\n.globl " #name "\n.seh_proc " #name "\n" #name ":\n" \
      "subq $40, %rsp\n.seh_stackalloc 40\n.seh_endprologue\n1: movl (%rcx), %eax\nnop\n2: jmp 4f\n" \
      "3: movl $77, %eax\n4: addq $40, %rsp\nret\n.seh_handler __C_specific_handler, " phase "\n" \
      ".seh_handlerdata\n.long 1\n.rva 1b, 2b\n" scope "\n.text\n.seh_endproc");
    READER(read_or_77, "@except", ".long 1\n.rva 3b")
    READER(read_and_clean, "@unwind", ".rva clean\n.long 0")
  ]]

  for _, compiler in ipairs({ "tcc", "cc" }) do
    describe("a library's own handlers, under a call on " .. compiler, function()
      it("catch their faults first, and clean up after those that Kiln catches", function()
        succeeds("77\t5\tfalse\t1\n", compiler, { fields = library(HANDLERS), c = [[
          int read_or_77(const int *), read_and_clean(const int *), count(void);
          int caught(const int *p) { return read_or_77(p); }
          int cleaned(const int *p) { return read_and_clean(p) + 1; }
          int counted(void) { return count(); }]] },
          "print(m.caught(kiln.null), m.caught { 5 }, pcall(m.cleaned, kiln.null), m.counted())")
      end)
    end)
  end
end
