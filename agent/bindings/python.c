/* The context manager behind Python's phasor.phase, for every CPython from 3.6 on. */
#define Py_LIMITED_API 0x03060000
#include <Python.h>

#include "annotations/ranges.h"

struct phase {
    PyVarObject head;
    uint64_t last_range;
    char name[];
};

static PyObject *phase_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *parameters[] = { "name", NULL };
    const char *name;

    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "s:phase", parameters, &name))
        return NULL;
    size_t size_bytes = strlen(name) + 1;
    struct phase *phase = (struct phase *)PyType_GenericAlloc(type, size_bytes);

    if (phase)
        memcpy(phase->name, name, size_bytes);
    return (PyObject *)phase;
}

static PyObject *none(void)
{
    /* Newer headers' Py_RETURN_NONE leaves out the reference that older interpreters need. */
    Py_IncRef(Py_None);
    return Py_None;
}

static PyObject *phase_enter(PyObject *self, PyObject *unused)
{
    struct phase *phase = (struct phase *)self;

    phase->last_range = ranges_start(phase, phase->name);
    return none();
}

static PyObject *phase_resume(PyObject *self, PyObject *unused)
{
    struct phase *phase = (struct phase *)self;

    phase->last_range = ranges_resume(phase, phase->name);
    return none();
}

/* A generator may leave its `with` on another thread than it entered it on. */
static PyObject *phase_exit(PyObject *self, PyObject *exception)
{
    if (!ranges_pop(self))
        ranges_end(((struct phase *)self)->last_range);
    return none();
}

static PyMethodDef methods[] = {
    { "__enter__", phase_enter, METH_NOARGS },
    { "_resume", phase_resume, METH_NOARGS },
    { "__exit__", phase_exit, METH_VARARGS },
    { NULL },
};
static PyType_Slot slots[] = { { Py_tp_new, phase_new }, { Py_tp_methods, methods }, { 0 } };
static PyType_Spec specification = { "phasor._native.Phase", sizeof(struct phase), 1,
                                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots };
static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "phasor._native", NULL, -1 };

RANGES_EXPORT PyObject *PyInit__native(void);

PyObject *PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&specification) : NULL;

    if (type && PyModule_AddObject(module, "Phase", type) == 0)
        return module;
    Py_DecRef(type);
    Py_DecRef(module);
    return NULL;
}
