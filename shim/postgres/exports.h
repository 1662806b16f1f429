/* The server exports its names for its extensions. In any other program they are missing. */
#pragma once

#define OF_THE_SERVER extern __attribute__((weak, visibility("default")))
