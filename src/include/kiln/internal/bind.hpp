/* Describes C++ callables to Kiln, and registers them by name as their library loads. It is private to Kiln.
 *
 * Kiln checks a call's arguments and lays them out as "wires", which are plain C data. A thunk from these files
 * makes C++ values of the wires, calls, and turns the result into a wire again. So no Lua error can pass
 * through C++ frames.
 *
 * Kiln also appends the files below, in this order, to units that are already preprocessed. So they are C++11,
 * include only each other and use no macro; standard.hpp adds the standard library's types. To add a type,
 * specialise `convert`, most simply from `by_way_of`. */
#ifndef KILN_INTERNAL_BIND_HPP
#define KILN_INTERNAL_BIND_HPP

#include <kiln/internal/bind/wires.hpp>

#include <kiln/internal/bind/conversions.hpp>

#include <kiln/internal/bind/calls.hpp>

#include <kiln/internal/bind/containers.hpp>
#include <kiln/internal/bind/definitions.hpp>

#endif
