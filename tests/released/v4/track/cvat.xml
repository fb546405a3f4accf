<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <name>pura</name>
      <size>4</size>
      <mode>interpolation</mode>
      <labels>
        <label>
          <name>target</name>
          <attributes />
        </label>
      </labels>
      <original_size>
        <width>320</width>
        <height>240</height>
      </original_size>
    </task>
  </meta>
  <track id="0" label="target" source="auto">
    <box frame="0" keyframe="1" outside="0" occluded="0" xtl="40.00" ytl="130.00" xbr="60.00" ybr="190.00" z_order="0" />
    <box frame="1" keyframe="1" outside="0" occluded="0" xtl="28.55" ytl="133.58" xbr="83.38" ybr="190.47" z_order="0" />
    <box frame="2" keyframe="1" outside="0" occluded="0" xtl="60.00" ytl="130.00" xbr="80.00" ybr="190.00" z_order="0" />
    <box frame="3" keyframe="1" outside="1" occluded="0" xtl="15.97" ytl="97.93" xbr="70.36" ybr="156.11" z_order="0" />
  </track>
</annotations>
