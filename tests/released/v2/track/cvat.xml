<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <track id="0" label="target" source="auto">
    <box frame="0" keyframe="1" outside="0" occluded="0" xtl="40.00" ytl="130.00" xbr="60.00" ybr="190.00" z_order="0"/>
    <box frame="1" keyframe="1" outside="0" occluded="0" xtl="28.47" ytl="133.62" xbr="83.34" ybr="190.60" z_order="0"/>
    <box frame="2" keyframe="1" outside="0" occluded="0" xtl="0.00" ytl="61.90" xbr="56.33" ybr="155.78" z_order="0"/>
    <box frame="3" keyframe="1" outside="0" occluded="0" xtl="0.00" ytl="0.00" xbr="28.84" ybr="100.64" z_order="0"/>
  </track>
</annotations>
