#define TAPS 5
