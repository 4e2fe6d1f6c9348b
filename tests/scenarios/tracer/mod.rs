//! Scenarios of `podsonde trace`.

mod attaching;
mod cases;
mod command;
mod hard_cases;
mod hops;
mod privacy;
mod recordings;
mod rig;
mod ring;

macro_rules! a_test_each {
    ($($module:ident::$case:ident,)*) => {$(
        #[test]
        fn $case() {
            $module::$case(&rig::Rig::on(rig::scripted_node(), &["auto"]));
        }
    )*};
}
cases::with_cases!(a_test_each);
