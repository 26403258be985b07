import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NARROW_PX = 480;
const BORDERS_PX = 2;

/** The room for a picture as wide as the element that gets `ref`. Null if there is plenty. */
export function useNarrowWidth<Ruler extends HTMLElement>() {
  const ref = useRef<Ruler>(null);
  const [width, setWidth] = useState<number | null>(null);
  useLayoutEffect(() => {
    const measure = () => {
      const room = ref.current!.clientWidth;
      // A pane that is hidden has no width.
      if (room) setWidth(room < NARROW_PX ? room - BORDERS_PX : null);
    };
    measure();
    const observer = new ResizeObserver(measure);
    observer.observe(ref.current!);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}
