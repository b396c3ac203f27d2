return {
  { "an inline function keeps the packing of its place", 58, [[
    #pragma pack(push, 1)
    static inline int tight(void) { struct { char c; int n; } s; return sizeof s; }
    #pragma pack(pop)
    static inline int loose(void) { struct { char c; int n; } s; return sizeof s; }
    int f(int a) { return 10 * tight() + loose(); }]] },
  { "push without a value", 656, [[
    #pragma pack(2)
    #pragma pack(push)
    struct a { char c; int n; };
    #pragma pack(1)
    struct b { char c; int n; };
    #pragma pack(pop)
    struct c { char c; int n; };
    #pragma pack()
    int f(int a) { return 100 * sizeof(struct a) + 10 * sizeof(struct b) + sizeof(struct c); }]] },
  { "a pragma inside an inline function", 5, [[
    static inline int tight(void) {
    #pragma pack(push, 1)
      struct { char c; int n; } s;
    #pragma pack(pop)
      return sizeof s;
    }
    int f(int a) { return tight(); }]], refused = "#pragma pack inside an inline function is not supported" },
}
