// The Driver API's types and constants, compatible with the toolkit's.
#ifndef KILN_SIM_API_TYPES_H
#define KILN_SIM_API_TYPES_H

#include "sim/api/image_types.h"
#include "sim/support.h"

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef unsigned CUdevice_attribute, CUfunction_attribute, CUjit_option, CUlimit, CUpointer_attribute;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;
typedef unsigned CUstreamCaptureMode, CUstreamCaptureStatus;
typedef void (*CUhostFn)(void *user);
typedef void (*CUstreamCallback)(CUstream stream, CUresult status, void *user);

#define DEFINE_CONSTANT(name, value) name = (value),
#define DEFINE_DEVICE_ATTRIBUTE(name, value, answer) CU_DEVICE_ATTRIBUTE_##name = (value),
enum { SIM_CONSTANTS(DEFINE_CONSTANT) SIM_DEVICE_ATTRIBUTES(DEFINE_DEVICE_ATTRIBUTE) };

#endif
