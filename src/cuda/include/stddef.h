/* What NVRTC lacks of <stddef.h>. */
#pragma once
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
#endif
