//! The CNI set-up and host-local's addresses, and the lab's own stand-ins and demo.

mod stand_ins;
