// Branches, calls, returns and exits.
//
// A warp has one set of registers for each function. A thread that enters a function it is already in puts
// its column of them aside, and takes it back on return.
#include <inttypes.h>
#include <stdlib.h>

#include "sim/instructions/forms.h"
#include "sim/machine/machine.h"

// A driver sizes the stack to fit code that does not recurse, and otherwise gives it its limit. A call takes
// at least its .local variables and a return address from that.
enum { MAX_CALL_DEPTH = 1024, MAX_STACK = LIMIT_LOCAL + 64 * 1024, RETURN_ADDRESS = 8 };

Flow run_branch(Warp *warp, const Instruction *instruction, Lanes lanes) {
  warp_add_path(warp, warp_branch_target(warp, instruction), lanes, warp->depth);
  return FLOW_LEFT;
}

Flow run_indexed_branch(Warp *warp, const Instruction *instruction, Lanes lanes) {
  const Instruction *table = &warp->program->code.items[instruction->offset];
  FOR_LANES(lane, lanes) {
    uint32_t index = (uint32_t)row_of(warp, instruction, 0)[lane],
             count = (uint32_t)row_of(warp, instruction, 1)[lane];
    if (index >= count)
      return fault(warp, instruction, lane, CUDA_ERROR_INVALID_PC, "jump to entry %u of a table of %u", index,
                   count);
    warp_add_path(warp, &warp->program->code.items[table[index].offset], 1U << lane, warp->depth);
  }
  warp_spend_turn(warp);
  return FLOW_LEFT;
}

Flow run_exit(Warp *warp, const Instruction *instruction, Lanes lanes) {
  (void)instruction;
  FOR_LANES(lane, warp->depth ? lanes : 0) {
    Thread *thread = &warp->threads[lane];
    while (thread->calls.count) free(thread->calls.items[--thread->calls.count].saved);
  }
  warp->live &= ~lanes;
  warp->block->progressed = true;
  if (!warp->live) warp->block->live_warps &= ~(1U << warp->index);
  exchange_lanes_exited(warp);
  barrier_lanes_exited(warp);
  return FLOW_LEFT;
}

static void copy_parameters(Warp *warp, uint8_t *to_frame, Span to, const uint8_t *from_frame, Span from) {
  const Extent *extents = warp->program->extents.items;
  for (uint32_t i = 0; i < to.count && i < from.count; i++) {
    Extent target = extents[to.first + i], source = extents[from.first + i];
    uint32_t size = target.size < source.size ? target.size : source.size;
    memmove(to_frame + target.offset, from_frame + source.offset, size);
    undefined_copy_local(warp, to_frame + target.offset, from_frame + source.offset, size);
  }
}

static bool is_inside(const Thread *thread, const Instruction *site, uint32_t function) {
  for (uint32_t i = thread->calls.count; i-- > 0;)
    if (thread->calls.items[i].site->function == function) return true;
  return site->function == function;
}

static uint32_t recursion_stack(const Thread *thread) {
  return thread->calls.count ? thread->calls.items[thread->calls.count - 1].recursion_stack : 0;
}

static bool push_call(Warp *warp, const Instruction *site, unsigned lane, uint32_t callee) {
  Thread *thread = &warp->threads[lane];
  bool recursive = is_inside(thread, site, callee);
  uint32_t stack = recursion_stack(thread);
  if (recursive) stack += warp->program->functions.items[callee].local_size + RETURN_ADDRESS;
  if (ARRAY_PUSH(thread->calls, (Call){site, warp->local_top[lane], stack, NULL})) return false;
  if (!recursive) return true;
  uint32_t count = warp->program->functions.items[callee].register_count;
  uint64_t *saved = thread->calls.items[thread->calls.count - 1].saved = malloc(count * sizeof *saved);
  for (uint32_t i = 0; saved && i < count; i++) saved[i] = warp->register_files[callee][i].lane[lane];
  return saved;
}

static void enter(Warp *warp, const Instruction *site, unsigned lane, uint32_t index) {
  const Program *program = warp->program;
  const Function *callee = &program->functions.items[index];
  uint32_t frame = (uint32_t)align_up(warp->local_top[lane], callee->frame_alignment),
           top = frame + callee->frame_size;
  if (top > MAX_STACK || warp->depth == MAX_CALL_DEPTH) {
    fault(warp, site, lane, CUDA_ERROR_HARDWARE_STACK_ERROR, "stack overflow, %u calls deep", warp->depth);
  } else if (!warp_reserve_registers(warp, index) || !warp_reserve_local(warp, top) ||
             !push_call(warp, site, lane, index)) {
    fault_no_memory(warp, site, 1U << lane);
  } else if (recursion_stack(&warp->threads[lane]) > warp->block->launch->request.owner->stack_limit) {
    fault(warp, site, lane, CUDA_ERROR_HARDWARE_STACK_ERROR,
          "stack overflow, %u calls deep: a GPU gives recursion %d bytes", warp->depth,
          (int)warp->block->launch->request.owner->stack_limit);
  } else {
    copy_parameters(warp, warp_local(warp, lane) + frame, callee->signature.inputs, warp_frame(warp, lane),
                    program->call_sites.items[site->offset].inputs);
    warp->register_files[index][0].lane[lane] = frame;
    warp->local_top[lane] = top;
    warp_add_path(warp, &program->code.items[callee->code.first], 1U << lane, warp->depth + 1);
  }
}

static const Function *callee_of(Warp *warp, const Instruction *site, unsigned lane) {
  const Program *program = warp->program;
  uint64_t pointer = row_of(warp, site, 0)[lane], index = (pointer - FUNCTION_BASE) / FUNCTION_STRIDE;
  const Function *callee = index < program->functions.count && pointer % FUNCTION_STRIDE == 0
                               ? &program->functions.items[index]
                               : NULL;
  if (!callee || callee->is_kernel)
    fault(warp, site, lane, CUDA_ERROR_INVALID_PC,
          "call through 0x%" PRIx64 ", which is no device function of this module", pointer);
  else if (callee->refusal || (!callee->defined && !callee->builtin))
    fault(warp, site, lane, CUDA_ERROR_NOT_SUPPORTED, "%s", program_refusal(program, callee).text);
  else if (callee->signature.inputs.count != program->call_sites.items[site->offset].inputs.count)
    fault(warp, site, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "call to '%s' with the wrong number of arguments",
          symbol_name(callee->name).text);
  return warp->block->failed ? NULL : callee;
}

Flow run_call(Warp *warp, const Instruction *instruction, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const Function *callee = callee_of(warp, instruction, lane);
    if (callee && !callee->builtin)
      enter(warp, instruction, lane, (uint32_t)(callee - warp->program->functions.items));
    else if (callee && callee->builtin(warp, instruction, 1U << lane) == FLOW_NEXT)
      warp_add_path(warp, instruction + 1, 1U << lane, warp->depth);
    if (warp->block->failed) break;
  }
  warp_spend_turn(warp);
  return FLOW_LEFT;
}

Flow run_return(Warp *warp, const Instruction *instruction, Lanes lanes) {
  if (!warp->depth) return run_exit(warp, instruction, lanes);
  const Program *program = warp->program;
  const Function *callee = &program->functions.items[instruction->function];
  FOR_LANES(lane, lanes) {
    Thread *thread = &warp->threads[lane];
    Call call = thread->calls.items[--thread->calls.count];
    const uint8_t *frame = warp_frame(warp, lane);
    for (uint32_t i = 0; call.saved && i < callee->register_count; i++) {
      warp->rows[1][i].lane[lane] = call.saved[i];
      undefined_of(warp, register_operand(i))->lanes &= ~(1U << lane);
    }
    free(call.saved);
    uint8_t *caller_frame = warp_local(warp, lane) + warp->register_files[call.site->function][0].lane[lane];
    copy_parameters(warp, caller_frame, program->call_sites.items[call.site->offset].results, frame,
                    callee->signature.results);
    warp->local_top[lane] = call.caller_top;
    warp_add_path(warp, call.site + 1, 1U << lane, warp->depth - 1);
  }
  return FLOW_LEFT;
}

// Cooperative groups trap at a grid's barrier if the launch has given them no workspace.
static Flow trap(Warp *warp, const Instruction *instruction, Lanes lanes) {
  if (warp->lacks_workspace &&
      (!instruction->location ||
       strstr(program_location(warp->program, instruction).text, "cooperative_groups")))
    return fault(warp, instruction, first_lane(lanes), CUDA_ERROR_LAUNCH_FAILED,
                 "trap: grid.sync() needs a cooperative launch, and this one is plain");
  return fault(warp, instruction, first_lane(lanes), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

static Flow sleep_briefly(Warp *warp, const Instruction *instruction, Lanes lanes) {
  (void)instruction, (void)lanes;
  warp->polled = true;
  return FLOW_NEXT;
}

const Form control_forms[] = {
    FORM("bra ?uni", "l", run_branch),
    {"brx idx ?uni", "st", run_indexed_branch, USE_OBSERVE, 0},
    FORM("ret ?uni", "", run_return),
    FORM("exit", "", run_exit),
    FORM("trap|brkpt", "", trap),
    FORM("nanosleep u32", "s", sleep_briefly),
    END_OF_FORMS,
};
