/* C types as the call path sees them, made from the Lua descriptions in kiln.ctypes. A graph of them
 * lives in one userdata and never changes, but for `caller`. Graphs are independent: types are compared by
 * hash, not address. */
#ifndef KILN_BIND_CALL_CTYPE_H
#define KILN_BIND_CALL_CTYPE_H

#include "bind/core/state.h"
#include "tensor/dtype.h"

enum { CTYPE_MAX_PARAMETERS = 127 };

typedef enum ctype_kind {
  CTYPE_VOID,
  CTYPE_BOOL,
  CTYPE_INT,
  CTYPE_FLOAT,
  CTYPE_POINTER,
  CTYPE_ARRAY,
  CTYPE_RECORD,
  CTYPE_FUNCTION,
  CTYPE_OPAQUE /* incomplete, or with no Lua value; it can still be pointed to */
} ctype_kind;

typedef enum ctype_role { ROLE_NONE, ROLE_CHAR, ROLE_TENSOR, ROLE_STATUS } ctype_role;

/* A record's field, or a function's parameter. */
typedef struct cmember {
  const char *name; /* may be null */
  const struct ctype *type;
  size_t offset;
  int bit_offset, bit_size; /* from `offset`; bit_size is 0 unless this is a bit-field */
  bool is_const;
  bool is_array; /* a parameter that was declared as one, and so is a pointer */
  int part;      /* of a field that is a record or an array: how many such come before it */

  const char *length_text;      /* a parameter's KILN_LEN, or null */
  const int64_t *length_steps;  /* that as a program for length_evaluate, or null if C code computes it */
  int length_size, length_stub; /* the program's size; or which of the unit's stubs computes it */
} cmember;

struct marshal;

/* Stands in for C's rules, on a type that C lacks. bind/cxx has them. */
typedef struct ctype_converter {
  void (*write)(struct marshal *m, int index, const struct ctype *type, void *to);
  void (*push)(struct marshal *m, const struct ctype *type, const void *from);

  /* For a function type: returns the count of arguments, which it may add to; hears when the call starts and
   * ends; and returns the count of results, which start after the stack index `base`. */
  int (*complete_arguments)(lua_State *L, const struct ctype *function, int count);
  void (*watch)(struct marshal *m, int count, bool is_running);
  int (*collect_results)(struct marshal *m, const struct ctype *function, const void *result, int base,
                         int outputs);
} ctype_converter;

typedef struct ctype {
  ctype_kind kind;
  ctype_role role;
  const char *name; /* as the source spells it */
  size_t size, align;
  uint64_t identity; /* equal for types that are the same but for typedefs and const */
  uint64_t layout;   /* equal for types whose bytes mean the same; 0 when incomplete */
  bool is_signed;
  int64_t min, max; /* the Lua integers that an integer type takes */
  dtype_id dtype;   /* of a tensor that can stand for an array of this type */
  int64_t lanes;    /* how many of that tensor's elements make one of this type */

  const struct ctype *target; /* a pointer's target, an array's element, a function's result */
  bool is_const;              /* the target is const */
  int64_t count;              /* an array's elements, or -1 when unknown */
  bool has_lengths;           /* a function with a KILN_LEN on some parameter */
  bool has_pointers;          /* it is one, or holds one by value */
  bool has_overlap;           /* some fields share their bytes */
  bool has_unnamed_bits;      /* a record with a bit-field that is not among its members */
  bool is_variadic;
  int format; /* which of a variadic function's parameters is a printf format, from 1, or 0 */
  int member_count;
  int part_count; /* a record's fields that are records or arrays */
  const cmember *members;
  int stub; /* which of the unit's stubs turns a call of this function type into a callback, or 0 */
  const struct bound_function *caller; /* of a function type: null until a pointer to it is first called */
  const ctype_converter *converter;
} ctype;

/* Pushes the userdata that owns the graph for the description at `index`, and returns the graph's root. The
 * value at `keep`, unless that is 0, lives as long as the graph. */
const ctype *ctype_push(lua_State *L, int index, int keep);

/* That userdata's user values. The pins keep alive what has been stored into memory that C owns. */
enum { CTYPE_DESCRIPTIONS = 1, CTYPE_KEEP, CTYPE_PINS, CTYPE_USER_VALUES = CTYPE_PINS };

/* The Lua integers that so many bits hold. All 64 bits take any, bit for bit. */
void ctype_range(int bits, bool is_signed, int64_t *min, int64_t *max);

bool ctype_is_byte(const ctype *type);

/* Whether memory that holds one type may be used as the other. */
bool ctype_matches(const ctype *a, const ctype *b);

/* These return null when there is none. A stub is looked up in `entries` of what the graph at `owner` keeps.
 */
const cmember *ctype_find_member(const ctype *record, const char *name);
const cmember *ctype_flexible_member(const ctype *type);
void *ctype_stub(lua_State *L, int owner, int stub);

#endif
