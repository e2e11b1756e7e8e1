# Builds against an installed sluice: cmake -S examples -B build-examples [-DCMAKE_PREFIX_PATH=PREFIX]
cmake_minimum_required(VERSION 3.22)
project(sluice-examples C)

find_package(sluice 0.1 REQUIRED)
add_executable(stream stream.c)
target_link_libraries(stream PRIVATE sluice::sluice)
