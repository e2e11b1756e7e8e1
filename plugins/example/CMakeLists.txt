# Needs only an installed sluice: cmake -B build -DCMAKE_PREFIX_PATH=WHERE_IT_IS && cmake --build build
cmake_minimum_required(VERSION 3.22)
project(sluice-example LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_VISIBILITY_PRESET hidden)

find_package(sluice REQUIRED)
add_library(sluice-example MODULE example.c)
target_link_libraries(sluice-example PRIVATE sluice::plugin)

# The guide's device, with its own memory and queues.
find_package(Threads REQUIRED)
add_library(sluice-queued MODULE queued.c)
target_link_libraries(sluice-queued PRIVATE sluice::plugin Threads::Threads m)
