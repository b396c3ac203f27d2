# A project that is no part of Kiln's build, and takes Kiln from KILN_GIT_URL or else from an install.
cmake_minimum_required(VERSION 3.22)
project(Outside C CXX)

if(KILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Kiln GIT_REPOSITORY ${KILN_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Kiln)
else()
  find_package(Kiln 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(threads threads.c)
target_link_libraries(threads PRIVATE Kiln::kiln Threads::Threads)
add_executable(shared host.cc)
target_link_libraries(shared PRIVATE Kiln::kiln)
add_executable(static host.cc)
target_link_libraries(static PRIVATE Kiln::static)
