// What a kernel that runs on the host is given by the stand-in.
#pragma once

struct HostMachine {
  struct Coordinate {
    unsigned x;
  } thread, block, block_size, grid_size;
  void* (*locate)(const void* address, unsigned long bytes, bool writing);
  void (*barrier)();
  float (*float_of_half)(unsigned short bits);
  unsigned short (*half_of_float)(float value);
};
