cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(Lamina 0.1 REQUIRED)

add_executable(main main.cc)
target_link_libraries(main PRIVATE lamina::lamina)
