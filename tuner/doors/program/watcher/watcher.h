// The watcher: a library that the CUDA driver loads into an unchanged program. It decides nothing.
//
// Each process writes into the folder TUNER_WATCH_FOLDER. PID.log has one fact a line, and records.py reads it.
#pragma once
#define _GNU_SOURCE

#include <cupti.h>
#include <dlfcn.h>
#include <stdint.h>

#define INTERNAL __attribute__((visibility("hidden")))

// A function of the driver, which is loaded already. cuda.h may rename it first, as to cuMemcpyDtoH_v2.
#define DRIVER(name) ((__typeof__(&name))driver_function(DRIVER_NAME(name)))
#define DRIVER_NAME(name) #name

// Calls a function of CUPTI, and logs a failure. True if it worked.
#define CUPTI(function, ...) succeeded(#function, function(__VA_ARGS__))

INTERNAL void* driver_function(const char* name);
INTERNAL int succeeded(const char* function, CUptiResult result);
INTERNAL void log_line(const char* format, ...) __attribute__((format(printf, 1, 2)));
INTERNAL int create_file(const char* ending);  // The descriptor of the file whose name is the process's, then `ending`.
INTERNAL int write_all(int file, const void* data, size_t size);
INTERNAL int is_forked(void);
INTERNAL const char* watched_folder(void);
INTERNAL const char* process_stem(void);

// The number that this name has been given, or else -1. Numbers count from 0. The caller holds a lock.
INTERNAL int number_of(const char* name);
INTERNAL int add_name(const char* name);

INTERNAL void start_survey(CUpti_SubscriberHandle subscriber);
INTERNAL void on_survey_event(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
INTERNAL void start_capture(CUpti_SubscriberHandle subscriber);
INTERNAL void on_capture_event(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
